"""Starting the workers with `accelerate launch`, and turning their failures into messages."""

import socket
import subprocess
import sys
import uuid
from collections.abc import Callable
from pathlib import Path

from swe_prime_assets.core.errors import UserError
from swe_prime_assets.training.devices import Workers
from swe_prime_assets.training.run import SHARED_FOLDER, Run

ENGINES = Path(__file__).with_name("engines")
WORKER = "swe_prime_assets.training.worker"

_SRUN = {
    # Without this, srun answers an interrupt by printing the job's status, and a cancelled run trains on.
    "SLURM_DISABLE_STATUS": "1",
    # Without this, the other machines wait for hours for one that has failed.
    "SLURM_KILL_BAD_EXIT": "1",
    # Some sites export nothing by default.
    "SLURM_EXPORT_ENV": "ALL",
}


def run_workers(run: Run, workers: Workers, launch: Callable[[list[str], dict[str, str]], None]) -> None:
    run.error.unlink(missing_ok=True)
    run.save()
    words = command(run, workers)
    try:
        launch(words, environment(run, workers))
    except (FileNotFoundError, PermissionError) as error:
        raise UserError(f"Cannot start `{words[0]}`: {error.strerror}. Check `training.launcher`.") from error
    except subprocess.CalledProcessError as error:
        if run.error.exists():
            raise UserError(run.error.read_text(encoding="utf-8")) from None
        raise UserError(
            f"The training workers ended with exit code {error.returncode}. Their own output gives the cause. "
            "Run again to resume from the last checkpoint."
        ) from None
    if not run.log.exists():
        raise UserError(
            f"`{words[0]}` returned before training had finished. `training.launcher` must wait for its command, "
            "as `srun` does, and its machines must see the workspace at the same path."
        )


def command(run: Run, workers: Workers, module: str = WORKER) -> list[str]:
    return [
        *run.settings.launcher,
        *(sys.executable, "-m", "accelerate.commands.launch", "--quiet"),
        *("--config_file", str(ENGINES / f"{workers.engine}.yaml")),
        *("--num_processes", str(workers.count), "--num_machines", str(run.settings.machines)),
        *_rendezvous(run),
        *("--module", module, str(run.folder)),
    ]


def environment(run: Run, workers: Workers) -> dict[str, str]:
    import torch

    variables = {SHARED_FOLDER: str(run.folder), **_SRUN}
    if run.settings.machines == 1:
        # The workers' ports have no password, and nothing outside this machine needs them.
        loopback = socket.if_indextoname(1)
        variables |= {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback}
        variables["TORCH_DISABLE_SHARE_RDZV_TCP_STORE"] = "1"
    if not run.settings.launcher:
        # accelerate would give each worker one thread.
        variables["OMP_NUM_THREADS"] = str(max(1, torch.get_num_threads() // workers.count))
    return variables


def _rendezvous(run: Run) -> list[str]:
    # Nobody knows yet which machines a scheduler will grant, so they meet through a file, and draw their ranks there.
    through_file = ["--rdzv_backend", "c10d", "--rdzv_conf", "store_type=file"]
    if run.settings.machines == 1:
        return [*through_file, "--main_process_port", "0"]
    file = run.folder / f"rendezvous-{uuid.uuid4().hex}"
    return [*through_file, "--main_process_ip", str(file), "--main_process_port", "1"]
