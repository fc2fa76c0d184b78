"""Experiments side by side, from whatever is computed of each."""

import json
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import polars as pl

from swe_prime_assets.core.tables.evaluation import COMPARISON, COMPARISON_BY_LANGUAGE
from swe_prime_assets.evaluation.baselines import Entry, against_baseline
from swe_prime_assets.evaluation.statistics import rate_of
from swe_prime_assets.store.computed import Computed
from swe_prime_assets.store.output import Output


class Comparison(NamedTuple):
    table: pl.DataFrame
    by_language: pl.DataFrame


def compare(experiments: Sequence[Computed], baselines: Sequence[Computed] = ()) -> Comparison:
    """Rows are in the order given. Without `baselines`, each experiment is tested against one that comes before it."""
    chosen = [entry for baseline in baselines for entry in _entries(baseline)]
    differing = _differing(experiments)
    rows: list[dict[str, Any]] = []
    earlier: list[Entry] = []
    for experiment in experiments:
        settings = json.dumps({name: experiment.shown.get(name) for name in differing}, ensure_ascii=False)
        shared = {"experiment": experiment.name, "settings": settings, **_data(experiment)}
        is_chosen = any(experiment.name == baseline.name for baseline in baselines)
        candidates = [] if is_chosen else (chosen if baselines else earlier)
        entries = list(_entries(experiment))
        rows += [shared | _results(entry) | against_baseline(entry, candidates) for entry in entries] or [shared]
        earlier += entries
    by_language = (row for entry in earlier for row in _by_language(entry))
    return Comparison(COMPARISON.frame(rows), COMPARISON_BY_LANGUAGE.frame(by_language))


def _differing(experiments: Sequence[Computed]) -> list[str]:
    names = dict.fromkeys(name for experiment in experiments for name in experiment.shown)
    return [name for name in names if any(a.shown.get(name) != b.shown.get(name) for a, b in pairwise(experiments))]


def _sound(experiment: Computed, asset: str) -> Output | None:
    """The asset's output, if it is computed and has passed its checks."""
    output = experiment.outputs.get(asset)
    return None if output is None or output.failure else output


def _data(experiment: Computed) -> dict[str, Any]:
    """A base model is trained on nothing, though the settings that it inherits may have a dataset."""
    row: dict[str, Any] = {}
    evaluation = experiment.settings.evaluation
    if evaluation.model == "base" or not (evaluation.needs_checkpoint or evaluation.results):
        return row
    if selected := _sound(experiment, "selected_subset"):
        row |= {"runs": selected.manifest.figures["selected"], "issues": selected.manifest.figures["issues_covered"]}
    if (segments := _sound(experiment, "segments")) and (scores := _sound(experiment, "segment_scores")):
        row["judge_cost_usd"] = _cost(segments.manifest.figures, scores.manifest.figures)
    if dataset := _sound(experiment, "masked_dataset"):
        figures = dataset.manifest.figures
        row |= {"dataset_runs": figures["runs"], **{name: figures[name] for name in ("tokens", "supervised_tokens")}}
    if checkpoint := _sound(experiment, "finetuned_checkpoint"):
        log = checkpoint.read("training_log")
        row["training_hours"] = float((log["tokens"] / log["tokens_per_second"]).sum()) / 3600
    return row


def _cost(*stages: dict[str, int | float]) -> float | None:
    """A judge that was asked and cost nothing has no known price."""
    cost, requests = (
        sum(figures.get(name, 0) + figures.get(f"cached_{name}", 0) for figures in stages)
        for name in ("cost_usd", "requests")
    )
    return None if requests and not cost else float(cost)


def _entries(experiment: Computed) -> Iterator[Entry]:
    if output := _sound(experiment, "eval_results"):
        for (benchmark, version), results in output.read().group_by("benchmark", "version", maintain_order=True):
            yield Entry(experiment.name, str(experiment.settings.model.name), benchmark, version, results)


def _results(entry: Entry) -> dict[str, Any]:
    behaviour = entry.results.select(
        behaviour_runs=pl.count("turns"),
        redundancy_rate=pl.mean("redundant"),
        observe_before_edit_rate=pl.mean("observed_before_edit"),
        tool_success_rate=pl.mean("tool_success_rate"),
        turns=pl.mean("turns"),
    ).row(0, named=True)
    return {"benchmark": entry.benchmark, "version": entry.version, **rate_of(entry.results)._asdict(), **behaviour}


def _by_language(entry: Entry) -> Iterator[dict[str, Any]]:
    place = {"experiment": entry.experiment, "benchmark": entry.benchmark}
    for (language,), tasks in entry.results.sort("language", nulls_last=True).group_by("language", maintain_order=True):
        yield place | {"language": language} | rate_of(tasks)._asdict()
