"""An undisturbed run, and holding a disturbed one against it."""

import shutil
import tempfile
import time
from contextlib import contextmanager
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from swe_prime_assets.core.workspace import Workspace
from swe_prime_assets.llm.ledger import SPEND, Ledger
from swe_prime_assets.llm.replies import REPLIES
from swe_prime_assets.pipeline.planner import Planner
from swe_prime_assets.store.cache import RowCache
from swe_prime_assets.store.output import Manifest
from swe_prime_assets.store.store import Store
from swe_prime_tests.crashes.command import Command, call
from swe_prime_tests.llm.server import Server
from swe_prime_tests.stage1.endpoint import serving
from swe_prime_tests.store.small import judge_at, save_model, small_workspace

START = "start"
"""The stretch before the first stage. Dagster sets up its history later, beside `parsed_trajectories`."""
TRAINING = "finetuned_checkpoint"

POLL = 0.02


@contextmanager
def open_bench(folder, runs):
    with serving() as embedder:
        template = small_workspace(folder / "template", runs, embedder.address)
        call(save_model, template.root / "model")
        yield template


@contextmanager
def judge_for(workspace):
    """A server for each run, so that a request is known by who sent it."""
    with Server() as server:
        judge_at(workspace, server.url)
        yield server


class Undisturbed:
    def __init__(self, template, until):
        self.template, self.until = template, until
        self.workspace = copy_of(template)
        with judge_for(self.workspace) as judge, self.start(self.workspace) as command:
            starts = {START: time.monotonic()}
            while command.is_running:
                starts |= dict.fromkeys(begun(self.workspace) - starts.keys(), time.monotonic())
                time.sleep(POLL)
            command.succeed()
        spans = pairwise([*starts.values(), time.monotonic()])
        self.seconds = {stage: end - start for stage, (start, end) in zip(starts, spans, strict=True)}
        self.requests = len(judge.requests)
        assert self.requests == len(stored_replies(self.workspace)) > 0

    @cached_property
    def contents(self):
        return contents(self.workspace)

    def start(self, workspace):
        return Command(workspace, "run", "--until", self.until)

    def hold_against(self, workspace):
        """A plain run must finish with the same outputs, and ask the judge for no reply that was stored."""
        before = stored_replies(workspace)
        with judge_for(workspace) as judge:
            self.start(workspace).succeed()
        assert len(judge.requests) <= self.requests - len(before), "a stored reply was asked for again"
        assert contents(workspace) == self.contents
        assert not list(workspace.store.glob("outputs/*/.*/*/*")), "a draft was left behind"


def copy_of(workspace):
    return Workspace(
        shutil.copytree(workspace.root, Path(tempfile.mkdtemp(dir=workspace.root.parent)), dirs_exist_ok=True)
    )


def begun(workspace):
    return {folder.name for folder in workspace.store.glob("outputs/*")}


def contents(workspace):
    """Each table that the settings ask for, as it is read back, but for the one column that tells the time."""
    return [
        (output.manifest.content_hash, output.read(table).drop("tokens_per_second", strict=False).rows())
        for output in Planner(workspace).outputs("main")
        for table in output.manifest.tables
    ]


def stored_replies(workspace):
    cache = RowCache(workspace.store / "caches" / REPLIES)
    return {file.name for file in cache.folder.glob("??/[!.]*") if file.name in cache}


def assert_nothing_half_written(workspace):
    for folder in workspace.store.glob("outputs/*/[!.]*"):
        manifest = Manifest.read(folder)
        assert manifest and Store(workspace.store).get(manifest.recipe), f"{folder} is not whole"


def assert_spend_is_on_record(workspace, judge):
    billed = (judge.billed("prompt_tokens") + judge.billed("completion_tokens")) / 1e6
    assert sum(Ledger(workspace.store / "caches" / SPEND, "main", 0).balance()) >= billed - 1e-9
