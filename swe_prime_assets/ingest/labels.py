"""Whether a run resolved its task, by all that speaks of it: its own row, result files and Harbor's trials."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from swe_prime_assets.core.errors import UserError
from swe_prime_assets.core.records import Exclusion
from swe_prime_assets.ingest.results import ResultFile
from swe_prime_assets.ingest.trials import Trial


class Labels:
    def __init__(self, results: list[ResultFile], trials: Sequence[Trial] = ()) -> None:
        self.results = results
        self.files = {result.file for result in results}
        self.trials = {trial.run: trial for trial in trials if trial.run and trial.outcome != "error"}
        """Harbor's graded trials, by the file of their run."""
        self.exclusions = [exclusion for result in results for exclusion in result.exclusions]
        self.exclusions += (_left_out(trial) for trial in trials if trial.run not in self.trials)
        self._on_all = [result for result in results if result.fails_others]
        self._on: dict[str, list[ResultFile]] = {}
        for result in results:
            for instance_id in result.labels:
                self._on.setdefault(instance_id, []).append(result)

    def of(self, instance_id: str, file: Path, own: bool | None) -> bool | None:
        """The label of a run in `file`, given the one in its row."""
        said = {} if own is None else {own: file}
        if trial := self.trials.get(file):
            said = {trial.outcome == "resolved": trial.folder}
        for result in chain(self._on.get(instance_id, ()), self._on_all):
            if file.is_relative_to(result.scope):
                said.setdefault(result.labels.get(instance_id, False), result.file)
        if len(said) > 1:
            raise UserError(
                f"Labels disagree on {instance_id}: it is resolved in {said[True]}, and not in {said[False]}. "
                "Remove the wrong label, name the right file as the dump's `results`, or make each folder a dump."
            )
        return next(iter(said), None)


def _left_out(trial: Trial) -> Exclusion:
    reason = "its trial ended in an error" if trial.outcome == "error" else "its trial has no log of a run"
    return Exclusion(reason=reason, detail=trial.reason, source=trial.folder.name, row=0, instance_id=trial.instance_id)
