"""The trials of one model on one benchmark. Each is kept as it ends, so a stopped evaluation loses only the rest."""

import re
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from swe_prime_assets.core.files import link_or_copy
from swe_prime_assets.core.harness_names import DELAY
from swe_prime_assets.evaluation.running.benchmarks import Runnable
from swe_prime_assets.ingest.trials import Trial, read_trial

_SHOWN = ("exception.txt", DELAY, "agent/model.patch", "agent/*.trajectory.json", "verifier/*", "result.json")
_EVENTS = "agent/sessions/*/events/*.json"
"""OpenHands' events, of which the last say how the run ended."""


@dataclass(frozen=True)
class Trials:
    benchmark: Runnable
    folder: Path
    images: Mapping[str, str]
    """The fingerprint of each task's unpacked image, if it has one, by the task's id in lower case."""

    def adopt(self, others: Iterable[Path]) -> None:
        """Take over what other evaluations of the same model have graded of the tasks that we have not."""
        self.folder.mkdir(parents=True, exist_ok=True)
        for other in sorted(set(others) - {self.folder}):
            theirs = replace(self, folder=other).graded()
            for task in theirs.keys() - self.graded().keys():
                _link_trial(theirs[task], self.folder)

    def graded(self) -> dict[str, Trial]:
        return {trial.instance_id.lower(): trial for trial in self.latest() if trial.outcome != "error"}

    def latest(self) -> list[Trial]:
        """Each task's graded trial, or else its last. One that ran in another image does not count."""
        found = map(read_trial, self.folder.glob("*/"))
        trials = (trial for trial in found if trial.folder.name.endswith(self._mark(trial.instance_id)))
        ordered = sorted(trials, key=lambda trial: (trial.outcome != "error", trial.started))
        return list({trial.instance_id.lower(): trial for trial in ordered}.values())

    def pending(self) -> dict[str, Path]:
        """The folder of each task that has no graded trial, by the name of a new one."""
        done = self.graded()
        todo = {task: folder for task, folder in self.benchmark.folders.items() if task.lower() not in done}
        return {trial_name(task) + self._mark(task): folder for task, folder in todo.items()}

    def publish(self, target: Path) -> None:
        for trial in self.latest():
            _link_trial(trial, target)

    def _mark(self, task: str) -> str:
        """How the name of a trial in today's image ends."""
        return self.images.get(task.lower(), "")[:8]


def trial_name(task: str) -> str:
    """It names a folder, a container and the trial's route through the gateway."""
    return f"{re.sub(r'[^A-Za-z0-9_-]+', '-', task)[:32].strip('_-') or 'task'}__{uuid.uuid4().hex[:12]}"


def _link_trial(trial: Trial, target: Path) -> None:
    """Only what is read of it: an agent's other logs are large. The result goes last, as it marks a whole trial."""
    events = sorted(trial.folder.glob(_EVENTS), key=lambda file: file.stem.zfill(9))[-10:]
    shown = [file for pattern in _SHOWN for file in trial.folder.glob(pattern)]
    for file in filter(None, dict.fromkeys([trial.run, *events, *shown])):
        name = file.relative_to(trial.folder)
        # The model can write links into its logs.
        if file.is_file() and file.resolve() == trial.folder.resolve() / name:
            link_or_copy(file, target / trial.folder.name / name)
