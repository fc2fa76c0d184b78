"""The workspace's Dagster instance, which holds the history that the UI and the command line share."""

import contextlib
import shutil
from collections.abc import Iterator

import dagster as dg
from filelock import FileLock
from sqlalchemy.exc import DatabaseError

from swe_prime_assets.core.errors import UserError
from swe_prime_assets.core.settings.experiment import Settings
from swe_prime_assets.core.workspace import Workspace
from swe_prime_assets.defs.connections import keeping_connections
from swe_prime_assets.defs.liveness import fail_killed_runs
from swe_prime_assets.defs.partitions import register_partitions

# Capturing a step's output would take the terminal from the progress bars, and start four processes for each step.
_NO_CAPTURE = {
    "compute_logs": {
        "module": "dagster.core.storage.noop_compute_log_manager",
        "class": "NoOpComputeLogManager",
        "config": {},
    }
}


@contextlib.contextmanager
def open_instance(workspace: Workspace, settings: Settings | None = None) -> Iterator[dg.DagsterInstance]:
    """The instance, with the partitions of these settings registered."""
    # The folders in dagster.yaml are relative, so that a workspace can move.
    with (
        contextlib.chdir(workspace.root),
        explaining_the_history(workspace),
        keeping_connections(),
        contextlib.ExitStack() as stack,
    ):
        # Two processes that create Dagster's tables at once trip over each other.
        with FileLock(workspace.store / "locks" / "dagster"):
            with _created_whole(workspace):
                instance = stack.enter_context(dg.DagsterInstance.local_temp(str(workspace.root), _NO_CAPTURE))
            fail_killed_runs(instance, workspace)
        if settings:
            register_partitions(instance, workspace, settings)
        yield instance


@contextlib.contextmanager
def _created_whole(workspace: Workspace) -> Iterator[None]:
    """Dagster creates its tables one by one, and never adds those that a kill or a full disk left out."""
    folders = [workspace.store / "dagster" / name for name in ("history", "schedules")]
    unfinished = workspace.store / "locks" / "dagster-unfinished"
    if unfinished.exists():
        for folder in folders:
            shutil.rmtree(folder, ignore_errors=True)
    elif not any(folder.exists() for folder in folders):
        unfinished.touch()
    yield
    unfinished.unlink(missing_ok=True)


@contextlib.contextmanager
def explaining_the_history(workspace: Workspace) -> Iterator[None]:
    try:
        yield
    except DatabaseError as error:
        raise UserError(
            f"Cannot keep Dagster's history ({error.orig}). Make room if the disk is full, as with `swe-prime gc`. "
            f"If the history is damaged, delete {workspace.store / 'dagster'}: no output or paid reply is in it."
        ) from None
