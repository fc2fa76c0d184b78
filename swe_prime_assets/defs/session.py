"""What the steps of one Dagster run share, and how each asks the runner for an output."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import dagster as dg

from swe_prime_assets.core.errors import UserError
from swe_prime_assets.core.progress import Progress
from swe_prime_assets.core.workspace import Workspace
from swe_prime_assets.defs.checks import invariants, up_to_date
from swe_prime_assets.defs.connections import keeping_connections
from swe_prime_assets.defs.history import latest_materialization, report_result
from swe_prime_assets.defs.liveness import claim_run
from swe_prime_assets.defs.metadata import describe
from swe_prime_assets.defs.training import pipes_launcher
from swe_prime_assets.pipeline.pending import is_pending, mark_recorded, why_pending
from swe_prime_assets.pipeline.planner import Planner, Target
from swe_prime_assets.pipeline.runner import materialize
from swe_prime_assets.store.output import Output

LOG_EVERY_SECONDS = 10

Context = dg.OpExecutionContext


class Session:
    """A run reads the settings once, so an edit in mid-run cannot mix two versions of them."""

    def __init__(self) -> None:
        self.made: set[Target] = set()
        """What was computed rather than reused."""
        self._settled: set[Target] = set()
        """An incomplete output is tried again once in a run, and not for each asset below it."""
        self._prepared: set[Target] = set()

    @cached_property
    def planner(self) -> Planner:
        return Planner(Workspace.find())

    def prepare(self, selected: list[Target]) -> None:
        """Refuse at the first step what would stop the last, rather than after days of training."""
        if new := [target for target in selected if target not in self._prepared]:
            needed = (above for target in new for above in self.planner.needed_for(target))
            self.planner.prepare(list(dict.fromkeys(needed)))
            self._prepared.update(new)

    def materialize(self, context: Context, target: Target) -> dg.MaterializeResult[Any]:
        planner = self.planner
        if not (status := planner.status(target)).fresh:
            context.log.info(f"{target}: {status.reason}")
            if planner.uses_gpu(target):
                context.log.info(f"{target}: it waits here while another run has this machine's GPUs.")
        with self.progress(context, target) as progress:
            output, computed = materialize(planner, target, progress, pipes_launcher(context, progress))
        mark_recorded(planner, target, output)
        self._settled.add(target)
        return dg.MaterializeResult(
            metadata=describe(planner, target, computed or target in self.made),
            data_version=dg.DataVersion(output.manifest.content_hash),
            check_results=[*invariants(output), up_to_date(why_pending(planner, target))],
        )

    def ensure(self, context: Context, target: Target) -> Output:
        """Materialize a target that has no step in this run, unless the store and the history both have it."""
        if not self._is_settled(context.instance, target):
            report_result(context, target, self.materialize(context, target))
        self._settled.add(target)
        return self.planner.output(target)

    def progress(self, context: Context, target: Target) -> AbstractContextManager[Progress]:
        return nullcontext(_LoggedProgress(context, target))

    def _is_settled(self, instance: dg.DagsterInstance, target: Target) -> bool:
        if target in self._settled:
            return self.planner.status(target).output is not None
        return not is_pending(self.planner, target) and latest_materialization(instance, target) is not None


@dataclass
class _LoggedProgress:
    context: Context
    target: Target
    logged_at: float = 0.0

    def __call__(self, done: int, total: int) -> None:
        if time.monotonic() - self.logged_at >= LOG_EVERY_SECONDS:
            self.logged_at = time.monotonic()
            self.context.log.info(f"{self.target}: {done:,} of {total:,}")


@contextmanager
def as_failures() -> Iterator[None]:
    """A user's mistake fails the step with its message, and is not tried again."""
    try:
        yield
    except UserError as error:
        raise dg.Failure(str(error), allow_retries=False) from None


@dg.resource
def new_session(context: dg.InitResourceContext) -> Iterator[Session]:
    if context.run:
        claim_run(Workspace.find(), context.run.run_id)
    with keeping_connections():
        yield Session()
