"""Each rule's score in the pool and in the selection, and how much the selection depends on it."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl
from markupsafe import Markup

from swe_prime_assets.core.settings.experiment import Experiment
from swe_prime_assets.core.settings.selection import SelectionSettings
from swe_prime_assets.reports import charts
from swe_prime_assets.stage1.selection import rank_runs

MEANINGS = {
    "s_traj": "The weighted mean of the five",
    "s_workflow": "Looks before editing, and checks after",
    "s_tool": "Rank of its share of successful calls",
    "s_redundancy": "Never makes one call twice in a row",
    "s_git": "Does not read the fix in git history",
    "s_result": "Keeps to the reference patch's size",
}


class Score(NamedTuple):
    name: str
    meaning: str
    in_pool: float | None
    in_selection: float | None
    unscored: int
    chart: Markup


class Influence(NamedTuple):
    """`replaced` of the selected runs would not be selected after a change."""

    change: str
    replaced: int


def score_panels(pool: pl.DataFrame) -> list[Score]:
    selected, panels = pool.filter("is_selected"), []
    for name, meaning in MEANINGS.items():
        series = {"Pool": pool[name], "Selection": selected[name]}
        chart = charts.histogram(f"{name} in the pool and in the selection", series, width=370, height=150)
        means = (runs.select(pl.mean(name)).item() for runs in (pool, selected))
        panels.append(Score(name, meaning, next(means), next(means), pool[name].null_count(), chart))
    return panels


def influences(pool: pl.DataFrame, settings: Experiment) -> list[Influence]:
    """Select again without each rule in turn, and then with another seed, which breaks the ties."""
    selection, weights = settings.selection, {f"s_{rule}": weight for rule, weight in settings.rules.weights}
    if selection.method not in ("prime", "top"):
        return []
    runs = pool.select("trajectory_id", "instance_id", "scaffold", "cluster", "is_selected", *MEANINGS)
    rules = [
        Influence(f"Without `{name}`", _replaced(runs.with_columns(s_traj=_mean(weights | {name: 0})), selection))
        for name, weight in weights.items()
        if weight
    ]
    reseeded = selection.model_copy(update={"seed": selection.seed + 1})
    ties = Influence("Ties broken by another seed", _replaced(runs, reseeded))
    return [*sorted(rules, key=lambda rule: -rule.replaced), ties]


def _mean(weights: Mapping[str, float]) -> pl.Expr:
    """`s_traj` from the stored scores. That is worked out exactly, so means that tie there are rounded to tie here."""
    weighted = pl.sum_horizontal(pl.col(name) * weight for name, weight in weights.items())
    total = pl.sum_horizontal(pl.col(name).is_not_null() * weight for name, weight in weights.items())
    return pl.when(total > 0).then((weighted / total).round(12))


def _replaced(runs: pl.DataFrame, selection: SelectionSettings) -> int:
    count = int(runs["is_selected"].sum())
    return count - int(rank_runs(runs, selection).head(count)["is_selected"].sum())
