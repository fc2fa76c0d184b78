"""Runs whose process was killed, which Dagster would show as running for ever.

A run's process holds a lock named after the run. The system frees it however the process ends.
"""

import contextlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import dagster as dg
from filelock import BaseFileLock, FileLock, Timeout

from swe_prime_assets.core.workspace import Workspace

_BEFORE_A_PROCESS = (dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.STARTING)
_WITH_A_PROCESS = (dg.DagsterRunStatus.NOT_STARTED, dg.DagsterRunStatus.STARTED, dg.DagsterRunStatus.CANCELING)
_KILLED = "This run's process was killed. What it had finished is kept, and the next run goes on from there."


@cache
def claim_run(workspace: Workspace, run_id: str) -> BaseFileLock:
    """Hold the run's lock until this process ends. The cache keeps it from being collected, and so released."""
    lock = FileLock(_folder(workspace) / run_id, thread_local=False)
    with _guard(workspace):
        lock.acquire()
    return lock


def fail_killed_runs(instance: dg.DagsterInstance, workspace: Workspace) -> None:
    if instance.run_launcher.supports_check_run_worker_health:
        return
    with _guard(workspace):
        for file in _folder(workspace).glob("*"):
            with contextlib.suppress(Timeout), FileLock(file, blocking=False):
                if (run := instance.get_run_by_id(file.name)) and run.status in _WITH_A_PROCESS:
                    instance.report_run_failed(run, _KILLED)
                file.unlink()


def runs_under_way(instance: dg.DagsterInstance) -> Sequence[dg.DagsterRun]:
    return instance.get_runs(dg.RunsFilter(statuses=[*_WITH_A_PROCESS, dg.DagsterRunStatus.STARTING]))


def busy_partitions(instance: dg.DagsterInstance) -> set[str]:
    """The dumps and experiments with a run that is queued or under way."""
    runs = instance.get_runs(dg.RunsFilter(statuses=[*_WITH_A_PROCESS, *_BEFORE_A_PROCESS]))
    return {partition for run in runs if (partition := run.tags.get("dagster/partition"))}


def _folder(workspace: Workspace) -> Path:
    return workspace.store / "dagster" / "running"


def _guard(workspace: Workspace) -> BaseFileLock:
    """Between a lock's creation and its taking, it would look abandoned."""
    return FileLock(workspace.store / "locks" / "running")
