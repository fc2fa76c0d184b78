"""Dagster's runs as the command line starts them."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import dagster as dg
from filelock import FileLock

from swe_prime_assets.cli.init import lay_out
from swe_prime_assets.defs.instance import open_instance
from swe_prime_assets.pipeline.planner import Planner, Target
from swe_prime_tests.waiting import until
from swe_prime_tests.workspaces import SWE_PRIME, edit_settings, swe_prime


def test_a_failure_stops_no_other_experiment_and_a_twin_gets_its_own_history(workspace, daemon):
    (workspace.dumps / "bad.jsonl").write_text('{"colour": "red"}\n')
    experiments = {"broken": {"dumps": ["bad"]}, "main": {"dumps": ["sample"]}, "twin": {"extends": "main"}}
    edit_settings(workspace, "experiments", experiments)
    result = swe_prime("run", "--until", "pool", cwd=workspace.root, check=False)
    assert result.returncode == 1
    assert "1 of 3 experiments failed, as said above: broken" in result.stderr
    assert "twin: nothing to compute" in result.stderr
    assert daemon.instance.get_materialized_partitions(dg.AssetKey("pool")) == {"main", "twin"}


def test_a_killed_run_is_marked_failed_and_a_living_one_is_not(workspace, daemon):
    def status():
        daemon.tick("watch_workspace")
        return [run.status.value for run in daemon.instance.get_runs()]

    recipe = Planner(workspace).status(Target("tasks")).recipe
    command = [SWE_PRIME, "run", "--until", "tasks"]
    with FileLock(workspace.store / "locks" / recipe.key), subprocess.Popen(command, cwd=workspace.root) as run:
        try:
            until(lambda: daemon.instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED])))
            assert status() == ["STARTED"]
        finally:
            run.kill()
    assert status() == ["FAILURE"]


def test_runs_started_at_once_in_a_new_workspace_all_succeed(workspace):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: swe_prime("run", "--until", "pool", cwd=workspace.root), range(3)))
    with open_instance(workspace) as instance:
        assert {run.status.value for run in instance.get_runs()} == {"SUCCESS"}


def test_dagsters_own_command_materializes_an_experiment_that_it_has_not_seen(workspace):
    lay_out(workspace)
    options = ["-m", "swe_prime_assets.definitions", "--select", "rule_scores", "--partition", "main"]
    subprocess.run([sys.executable, "-m", "dagster", "asset", "materialize", *options], cwd=workspace.root, check=True)
    assert Planner(workspace).status(Target("rule_scores", "main")).fresh
