"""Each trainer's config: the experiment's training settings, and none of the defaults that would change the data.

Paths are relative to the export, so that it can be copied to another machine.
"""

from typing import Any

from swe_prime_assets.dataset.chat import TEMPLATE_FILE
from swe_prime_assets.dataset.exports.source import Source

Config = dict[str, Any]


def trl(source: Source, data: str) -> Config:
    return {
        "model_name_or_path": source.model_name,
        **_given(model_revision=source.revision),
        "chat_template_path": TEMPLATE_FILE,
        "datasets": [{"path": "parquet", "data_files": data}],
        "max_length": source.max_length,
        "packing": False,
        "router_aux_loss_coef": 0.0,
        **_trainer_arguments(source),
        **_lora(source, "lora_r", use_peft=True, lora_target_modules="all-linear"),
    }


def axolotl(source: Source, data: str) -> Config:
    arguments = _trainer_arguments(source)
    renamed = {
        "per_device_train_batch_size": "micro_batch_size",
        "num_train_epochs": "num_epochs",
        "lr_scheduler_type": "lr_scheduler",
    }
    return {
        "base_model": source.model_name,
        **_given(revision_of_model=source.revision),
        "chat_template": "jinja",
        "chat_template_jinja": TEMPLATE_FILE,
        "datasets": [{"path": data, "ds_type": "parquet", "type": None}],
        "sequence_len": source.max_length,
        "excess_length_strategy": "raise",
        "sample_packing": False,
        "optimizer": "adamw_torch",
        **{renamed.get(name, name): value for name, value in arguments.items() if name != "report_to"},
        **_lora(source, "lora_r", adapter="lora", lora_target_linear=True),
    }


def llama_factory(source: Source, data: str) -> Config:
    return {
        "model_name_or_path": source.model_name,
        **_given(model_revision=source.revision),
        "stage": "sft",
        "do_train": True,
        "tokenized_path": data.partition("/")[0],
        # Both must be set, and neither is used on tokenized data. Other templates would replace the model's own.
        "dataset": "unused",
        "template": "empty",
        "cutoff_len": source.max_length,
        "packing": False,
        **_trainer_arguments(source),
        "finetuning_type": "full",
        **_lora(source, "lora_rank", finetuning_type="lora"),
    }


def ms_swift(source: Source, data: str) -> Config:
    return {
        "model": source.model_name,
        **_given(model_revision=source.revision),
        "use_hf": True,
        "dataset": [data],
        "strict": True,
        "max_length": source.max_length,
        # Its own template can make a run a little longer than ours did, and by default it deletes such a run.
        "truncation_strategy": "right",
        "preserve_thinking": True,
        **_trainer_arguments(source),
        "fp16": False,
        "adam_beta2": 0.999,
        "tuner_type": "full",
        **_lora(source, "lora_rank", tuner_type="lora"),
    }


def openai(source: Source, data: str) -> Config:
    training = source.training
    hyperparameters = {"n_epochs": training.epochs, "batch_size": training.batch_size}
    return {"seed": training.seed, "method": {"type": "supervised", "supervised": {"hyperparameters": hyperparameters}}}


def _trainer_arguments(source: Source) -> Config:
    """Under the names of `transformers.TrainingArguments`."""
    training = source.training
    return {
        "output_dir": "checkpoints",
        "per_device_train_batch_size": 1,
        "gradient_accumulation_steps": training.batch_size,
        "learning_rate": training.learning_rate,
        "lr_scheduler_type": "cosine",
        "warmup_steps": source.warmup_steps,
        "num_train_epochs": training.epochs,
        **_given(max_steps=training.max_steps),
        "weight_decay": training.weight_decay,
        "max_grad_norm": training.max_grad_norm,
        "bf16": training.precision != "fp32",
        "gradient_checkpointing": training.gradient_checkpointing,
        "seed": training.seed,
        "report_to": "none",
    }


def _lora(source: Source, rank_name: str, **switches: object) -> Config:
    """Without dropout, which adapters on fused experts cannot have."""
    lora = source.training.lora
    return {**switches, rank_name: lora.rank, "lora_alpha": round(lora.alpha), "lora_dropout": 0.0} if lora else {}


def _given(**options: object) -> Config:
    return {name: value for name, value in options.items() if value is not None}
