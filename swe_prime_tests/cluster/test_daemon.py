from types import SimpleNamespace

import dagster as dg
import pytest
from dagster._core.test_utils import create_run_for_test
from dagster._daemon.auto_run_reexecution import auto_run_reexecution
from dagster._daemon.auto_run_reexecution.event_log_consumer import EventLogConsumerDaemon

from swe_prime_assets.cluster.daemon import retry_what_is_due


# Once Dagster's own daemon retries the run, ours can go.
@pytest.mark.parametrize(("look", "retries"), [(EventLogConsumerDaemon.run_iteration, 0), (retry_what_is_due, 1)])
def test_a_look_between_a_failures_event_and_its_status_loses_no_retry(tmp_path, monkeypatch, look, retries):
    def retry(run, context):
        retried.append(run.run_id)
        instance.add_run_tags(run.run_id, {"dagster/auto_retry_run_id": "another"})

    def tick():
        list(look(EventLogConsumerDaemon(), SimpleNamespace(instance=instance)))

    def tick_first(*event):
        tick()
        set_status(*event)

    retried = []
    monkeypatch.setattr(auto_run_reexecution, "retry_run", retry)
    # As in PostgreSQL, the events of all runs are in one table.
    storage = {"module": "dagster._core.storage.event_log", "class": "ConsolidatedSqliteEventLogStorage"}
    settings = {
        "event_log_storage": storage | {"config": {"base_dir": str(tmp_path)}},
        "run_retries": {"enabled": True, "max_retries": 2},
    }
    with dg.instance_for_test(settings) as instance:
        run = create_run_for_test(instance, status=dg.DagsterRunStatus.STARTED)
        tick()
        set_status = instance.run_storage.handle_run_event
        monkeypatch.setattr(instance.run_storage, "handle_run_event", tick_first)
        instance.report_run_failed(run)
        tick()
        tick()
    assert retried == [run.run_id] * retries
