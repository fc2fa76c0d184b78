"""Which experiment another is tested against, and what the test says in words."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from swe_prime_assets.evaluation.statistics import ALPHA, Paired, paired_test


@dataclass(frozen=True, eq=False)
class Entry:
    """One experiment's results on one benchmark."""

    experiment: str
    model: str
    benchmark: str
    version: str | None
    results: pl.DataFrame

    @cached_property
    def tasks(self) -> list[str | None]:
        return self.results["instance_id"].str.to_lowercase().sort().to_list()


def against_baseline(entry: Entry, candidates: Sequence[Entry]) -> dict[str, Any]:
    """The test against the first candidate that can be compared, one with the same base model if there is any."""
    if comparable := [other for other in candidates if not _obstacle(entry, other)]:
        baseline = min(comparable, key=lambda other: other.model != entry.model)
        test = paired_test(entry.results, baseline.results)
        verdict = _in_words(test, baseline.experiment, len(entry.results))
        return {"baseline": baseline.experiment, **(test._asdict() if test else {}), "verdict": verdict}
    if nearest := min(candidates, key=lambda other: other.benchmark != entry.benchmark, default=None):
        return {"verdict": f"not compared with {nearest.experiment}: {_obstacle(entry, nearest)}"}
    return {}


def _obstacle(entry: Entry, other: Entry) -> str | None:
    """Why the two cannot be compared. The tasks decide and not the name, which an imported report may lack."""
    if entry.version and other.version and entry.version != other.version:
        kind = "version of the benchmark" if entry.benchmark == other.benchmark else "benchmark"
        return f"it ran another {kind}"
    return "it ran other tasks" if entry.tasks != other.tasks else None


def _in_words(test: Paired | None, baseline: str, tasks: int) -> str:
    if test is None:
        return f"not compared with {baseline}: no task was graded for both"
    direction = "better than" if test.difference > 0 else "worse than"
    finding = direction if test.p_value < ALPHA else "within noise of"
    scope = f", on the {test.paired_tasks:,} tasks graded for both" if test.paired_tasks < tasks else ""
    return f"{finding} {baseline}{scope}"
