"""Fine-tune the model on the masked dataset."""

import json
import shutil
from pathlib import Path

from swe_prime_assets.core.errors import UserError
from swe_prime_assets.core.hub import Remote
from swe_prime_assets.core.settings.training import TrainingSettings
from swe_prime_assets.core.tables.training import TRAINING_LOG
from swe_prime_assets.dataset.tokenizer import TOKENIZER_FOLDER
from swe_prime_assets.dataset.unjudged import refuse_unjudged
from swe_prime_assets.pipeline.job import Job
from swe_prime_assets.store.output import Output
from swe_prime_assets.training.base_model import fetch_weights, refuse_if_unsuited
from swe_prime_assets.training.devices import choose_workers, refuse_if_too_large
from swe_prime_assets.training.launch import run_workers
from swe_prime_assets.training.result import add_tokenizer, model_card
from swe_prime_assets.training.rows import write_rows
from swe_prime_assets.training.run import Run


def build(job: Job, model_name: Path | Remote, training: TrainingSettings) -> None:
    dataset = job.inputs["masked_dataset"]
    refuse_unjudged(dataset, training)
    longest_row = int(dataset.manifest.figures["longest_row"])
    workers = choose_workers(training)
    refuse_if_unsuited(model_name, dataset.folder / TOKENIZER_FOLDER, longest_row)
    if not training.launcher:
        refuse_if_too_large(model_name, training, workers, longest_row)

    folder = job.cache("training").folder.absolute() / job.out.recipe.key
    run = Run(folder=folder, model=fetch_weights(model_name), settings=training)
    run.wait_for_earlier_workers()
    if not run.log.exists():
        if not write_rows(dataset.parts(), run.rows):
            raise UserError("No token of the dataset carries loss. Lower `masking.threshold`.")
        run_workers(run, workers, job.launch)
    _collect(job, run, model_name, dataset)
    job.out.scratch.append(run.folder)


def _collect(job: Job, run: Run, model_name: Path | Remote, dataset: Output) -> None:
    out, log = job.out, TRAINING_LOG.frame(json.loads(run.log.read_bytes()))
    out.write(TRAINING_LOG, log, content=out.recipe.key)
    out.figures.update(steps=len(log), final_loss=log["loss"][-1], selected_tokens=sum(log["selected_tokens"]))
    add_tokenizer(dataset.folder / TOKENIZER_FOLDER, run.weights)
    (run.weights / "README.md").write_text(model_card(model_name, out.recipe, dataset, out.figures), encoding="utf-8")
    shutil.copytree(run.weights, out.folder, dirs_exist_ok=True)
    if run.tensorboard.exists():
        shutil.copytree(run.tensorboard, out.folder / "_tensorboard")
