"""Dagster's daemon, made to miss no retry.

Its own looks at each failure's event once. The event is stored before the run is marked as failed, and a look
that falls between the two loses the retry for good.
"""

from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import dagster as dg
from dagster._daemon.auto_run_reexecution.auto_run_reexecution import consume_new_runs_for_automatic_reexecution
from dagster._daemon.auto_run_reexecution.event_log_consumer import EventLogConsumerDaemon
from dagster._daemon.cli import main

_TO_RETRY = dg.RunsFilter(statuses=[dg.DagsterRunStatus.FAILURE], tags={"dagster/will_retry": "true"})


def retry_what_is_due(daemon: Any, context: Any) -> Iterator[None]:
    failed = context.instance.get_run_records(_TO_RETRY)
    due = [record for record in failed if "dagster/auto_retry_run_id" not in record.dagster_run.tags]
    yield
    yield from consume_new_runs_for_automatic_reexecution(context, due, daemon._logger)


if __name__ == "__main__":
    with patch.object(EventLogConsumerDaemon, "run_iteration", retry_what_is_due):
        main()
