"""Dagster runs that the command line starts in its own process."""

import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from typing import Any

import dagster as dg

from swe_prime_assets.core.errors import UserError
from swe_prime_assets.core.progress import Progress, no_progress
from swe_prime_assets.defs.instance import explaining_the_history
from swe_prime_assets.defs.jobs import definitions
from swe_prime_assets.defs.liveness import claim_run
from swe_prime_assets.defs.requests import requests_for
from swe_prime_assets.defs.session import Context, Session, as_failures
from swe_prime_assets.pipeline.planner import Planner, Target
from swe_prime_assets.pipeline.runner import Watch

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class TerminalSession(Session):
    """All the runs of one command share it."""

    def __init__(self, planner: Planner, instance: dg.DagsterInstance, bar: Watch, made: set[Target]) -> None:
        super().__init__()
        self.planner, self.made = planner, made
        self._instance, self._bar = instance, bar

    def progress(self, context: Context, target: Target) -> AbstractContextManager[Progress]:
        return nullcontext(no_progress) if self.planner.status(target).fresh else self._bar(target)

    def compute(self, targets: list[Target]) -> None:
        """Materialize targets of one experiment, with a step for each."""
        for job, partition, assets in requests_for(targets):
            with _in_our_words(self.planner, targets):
                self._execute(self._definitions.resolve_job_def(job), partition_key=partition, asset_selection=assets)

    def record(self, targets: list[Target]) -> None:
        """Enter finished outputs in the history, in one run however many partitions they have."""

        @dg.op(name="record")
        def step(context: dg.OpExecutionContext) -> None:
            with as_failures():
                for target in targets:
                    self.ensure(context, target)

        @dg.job(description="Outputs that `swe-prime run` found in the store, or parsed while Dagster started.")
        def record_outputs() -> None:
            step()

        with _in_our_words(self.planner, targets):
            self._execute(record_outputs)

    @cached_property
    def _definitions(self) -> dg.Definitions:
        return definitions(self)

    def _execute(self, job: dg.JobDefinition, **selection: Any) -> None:
        run_id = str(uuid.uuid4())
        claim_run(self.planner.workspace, run_id)
        with explaining_the_history(self.planner.workspace):
            job.execute_in_process(_QUIET, self._instance, run_id=run_id, **selection)


@contextmanager
def _in_our_words(planner: Planner, targets: list[Target]) -> Iterator[None]:
    try:
        yield
    except dg.Failure as failure:
        raise UserError(failure.description) from None
    except dg.DagsterExecutionInterruptedError:
        raise KeyboardInterrupt from None
    except dg.DagsterError:
        # Dagster's own words for a failed check leave out the remedy.
        for target in targets:
            if output := planner.status(target).output:
                output.raise_if_failed()
        raise
