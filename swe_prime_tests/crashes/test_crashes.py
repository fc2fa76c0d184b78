"""A few of the trials that `python -m swe_prime_tests.crashes` runs."""

import random
import threading

import pytest

from swe_prime_tests.crashes import trials
from swe_prime_tests.crashes.bench import START, Undisturbed, copy_of, judge_for, open_bench, stored_replies
from swe_prime_tests.crashes.command import PATIENCE
from swe_prime_tests.llm.server import completion
from swe_prime_tests.workspaces import edit_settings


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    with open_bench(tmp_path_factory.mktemp("crashes"), runs=8) as template:
        yield Undisturbed(template, "masked_dataset")


@pytest.mark.parametrize(
    ("trial", "stage"),
    [
        (trials.kill, "parsed_trajectories"),
        (trials.kill, "segment_scores"),
        (trials.fill_the_disk, "segments"),
        (trials.damage, "masked_dataset"),
        (trials.run_at_once, START),
    ],
)
def test_the_next_run_sets_all_right(undisturbed, trial, stage):
    trials.attempt(trial, undisturbed, stage, random.Random(0))


def test_ctrl_c_does_not_wait_for_a_judge_that_takes_for_ever(undisturbed):
    workspace, asked, over = copy_of(undisturbed.template), threading.Barrier(3), threading.Event()
    edit_settings(workspace, "experiments.main.judge.timeout", 10 * PATIENCE)
    with judge_for(workspace) as judge:
        judge.faults = [completion] * 3 + [lambda body: (asked.wait(), over.wait(), completion(body))[-1]] * 2
        try:
            with undisturbed.start(workspace) as command:
                asked.wait(PATIENCE)
                command.interrupt()
                assert command.wait() != 0
                assert "Traceback" not in command.output
        finally:
            over.set()
    assert len(stored_replies(workspace)) == 3
