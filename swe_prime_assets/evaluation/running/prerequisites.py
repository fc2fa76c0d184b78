"""What an evaluation needs of the machine, checked before a model is trained for it."""

from pathlib import Path

from swe_prime_assets.core.errors import UserError
from swe_prime_assets.core.harness_names import BUBBLEWRAP
from swe_prime_assets.core.hashing import hash_value
from swe_prime_assets.core.processes import last_lines
from swe_prime_assets.core.settings.evaluation import EvaluationSettings
from swe_prime_assets.evaluation.running.benchmarks import Runnable
from swe_prime_assets.evaluation.running.harbor import Harbor
from swe_prime_assets.evaluation.running.harness import OPENHANDS
from swe_prime_assets.evaluation.running.trials import trial_name
from swe_prime_assets.ingest.trials import Trial, read_trial

REHEARSALS = 3
"""A few reference solutions of real benchmarks fail anywhere, so one failure proves nothing."""

_passed: set[str] = set()


def refuse_if_unable(harbor: Harbor, benchmark: Runnable) -> None:
    """A process checks each set-up once, however many experiments share it."""
    settings = harbor.settings
    if _needs_own_openhands(settings):
        OPENHANDS.require()
    setup = settings.model_dump(include={"agent", "agent_options", "sandbox", "sandbox_options", "endpoint"})
    if (key := hash_value([setup, str(settings.images), benchmark.version, sorted(benchmark.tasks)])) not in _passed:
        harbor.check(list(benchmark.folders.values()))
        if settings.needs_model:
            _rehearse(harbor.with_agent("oracle"), benchmark)
        _passed.add(key)


def _needs_own_openhands(settings: EvaluationSettings) -> bool:
    return settings.agent == "openhands" and settings.sandbox in BUBBLEWRAP


def _rehearse(oracle: Harbor, benchmark: Runnable) -> None:
    """A grader that cannot work in this sandbox, as for want of a network, gives 0 and no error. Find that out."""
    solved = [(task, folder) for task, folder in benchmark.folders.items() if (folder / "solution").is_dir()]
    trial = None
    for task, folder in solved[:: max(1, len(solved) // REHEARSALS)][:REHEARSALS]:
        name = trial_name(task)
        oracle.run({name: folder}, oracle.scratch / "rehearsals", "", lambda: True)
        if (trial := read_trial(oracle.scratch / "rehearsals" / name)).outcome == "resolved":
            return
    if trial:
        raise UserError(
            f"Not even the reference solutions of `{benchmark.name}` pass in the sandbox `{oracle.settings.sandbox}`, "
            f"so a score would mean nothing. Mend the tasks or the sandbox. From `{trial.instance_id}`:\n{_why(trial)}"
        )


def _why(trial: Trial) -> str:
    logs: list[Path] = [trial.folder / "verifier" / "test-stdout.txt", trial.folder / "exception.txt"]
    return "\n".join(last_lines(log, 4) for log in logs if log.is_file()) or f"  {trial.reason or 'reward 0'}"
