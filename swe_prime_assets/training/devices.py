"""The devices that will train, and whether a model fits them."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from swe_prime_assets.core.errors import UserError
from swe_prime_assets.core.hub import Remote
from swe_prime_assets.core.settings.training import TrainingSettings
from swe_prime_assets.training.memory import WAYS_TO_FIT, estimate, gigabytes, read_config


@dataclass(frozen=True)
class Workers:
    count: int
    """Over all machines."""
    engine: str
    """The name of a file in `engines/`."""


def uses_bf16(settings: TrainingSettings) -> bool:
    import torch

    if settings.precision == "auto":
        return torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)
    return settings.precision == "bf16"


def choose_workers(settings: TrainingSettings) -> Workers:
    import torch

    gpus = 0 if settings.launcher else torch.cuda.device_count()
    count = (settings.processes or gpus or 1) * settings.machines
    _refuse_if_too_few(gpus, count)
    if count % settings.context_parallel:
        raise UserError(f"`training.context_parallel` must divide the number of workers, which is {count}.")
    if settings.context_parallel > 1 and not gpus and not settings.launcher:
        raise UserError("`training.context_parallel` needs GPUs, and this machine has none. Leave it out.")
    workers = Workers(count, (settings.engine or "fsdp2") if count > 1 else "single")
    for package in (*settings.trackers, *(["deepspeed"] if workers.engine == "zero3" else [])):
        if not find_spec(package):
            raise UserError(f"These training settings need the package {package}. Install it: pip install {package}")
    return workers


def refuse_if_too_large(model: Path | Remote, settings: TrainingSettings, workers: Workers, longest_row: int) -> None:
    """Refuse what this machine cannot hold."""
    sharded = workers.engine in ("fsdp2", "zero3")
    need = estimate(read_config(model), settings, longest_row, bf16=uses_bf16(settings), sharded=sharded)
    if need is None:
        return
    needed = need.state / (workers.count if sharded else 1) + need.activations
    device, available = _memory_of_one_worker(workers.count // settings.machines)
    if needed > available:
        raise UserError(
            f"Training {model} on runs of {longest_row:,} tokens needs about {gigabytes(needed)} for each worker, "
            f"and each has {gigabytes(available)} of {device} memory. {WAYS_TO_FIT}"
        )


def refuse_unsuited_grant(model: Path, settings: TrainingSettings, longest_row: int) -> None:
    """The devices behind a launcher are known only to its workers."""
    import torch

    gpus = torch.cuda.device_count()
    if gpus > 1 and not settings.processes:
        raise UserError(
            f"`training.launcher` granted {gpus} GPUs, of which one would train. Set `training.processes: {gpus}`."
        )
    _refuse_if_too_few(gpus, settings.processes or 1)
    refuse_if_too_large(model, settings, choose_workers(settings), longest_row)


def _refuse_if_too_few(gpus: int, processes: int) -> None:
    if 0 < gpus < processes:
        raise UserError(f"`training.processes` is {processes}, and the number of GPUs here is {gpus}. Lower it.")


def _memory_of_one_worker(workers: int) -> tuple[str, float]:
    import psutil
    import torch

    if torch.cuda.is_available():
        return "GPU", min(torch.cuda.get_device_properties(gpu).total_memory for gpu in range(workers))
    return "CPU", psutil.virtual_memory().total / workers
