"""Attempting the tasks that have no graded trial yet, with the model served for as long as that takes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from swe_prime_assets.core.errors import UserError
from swe_prime_assets.core.progress import Progress
from swe_prime_assets.core.settings.evaluation import EvaluationSettings
from swe_prime_assets.evaluation.running.endpoint import Endpoint, Watch
from swe_prime_assets.evaluation.running.gateway import gateway
from swe_prime_assets.evaluation.running.harbor import Harbor
from swe_prime_assets.evaluation.running.model import Model
from swe_prime_assets.evaluation.running.server import served
from swe_prime_assets.evaluation.running.tool_calls import UNPARSED
from swe_prime_assets.evaluation.running.trials import Trials
from swe_prime_assets.training.base_model import fetch_weights

UNPARSED_CALLS = 5
"""After so many unparsed calls and no parsed one, the evaluation stops early."""


def evaluate(harbor: Harbor, model: Model | None, all_trials: list[Trials], progress: Progress) -> str | None:
    """Returns why tasks were left untried, if any were."""
    pending = [(trials.folder, todo) for trials in all_trials if (todo := trials.pending())]
    if not pending:
        return None
    total = sum(len(trials.benchmark.tasks) for trials in all_trials)
    running = {folder / name / "result.json" for folder, todo in pending for name in todo}
    log = pending[0][0] / "server.log"

    with _serving(model, harbor.settings, log) as (endpoint, is_up):

        def goes_on() -> bool:
            running.difference_update([result for result in running if result.exists()])
            progress(total - len(running), total)
            return is_up()

        for folder, todo in pending:
            if goes_on():
                _attempt(harbor, endpoint, todo, folder, goes_on)
        if goes_on():
            return None
        return "the endpoint gives no answer" if harbor.settings.endpoint else f"the server stopped: see {log}"


@contextmanager
def _serving(
    model: Model | None, settings: EvaluationSettings, log: Path
) -> Iterator[tuple[Endpoint | None, Callable[[], bool]]]:
    if model is None:
        yield None, lambda: True
    elif settings.endpoint:
        endpoint = model.at(settings.endpoint, settings)
        yield endpoint, Watch(endpoint).is_up
    else:
        weights = model.source if isinstance(model.source, Path) else fetch_weights(model.source)
        with served(weights, model.template, settings, log) as (endpoint, process):
            watch = Watch(endpoint)
            yield endpoint, lambda: process.poll() is None and watch.is_up()


def _attempt(
    harbor: Harbor, endpoint: Endpoint | None, todo: dict[str, Path], folder: Path, goes_on: Callable[[], bool]
) -> None:
    if endpoint is None:
        harbor.run(todo, folder, "", goes_on)
    elif not harbor.settings.sandbox_is_local:
        endpoint.refuse_if_unparsed()
        harbor.run(todo, folder, endpoint.model, goes_on)
    else:
        with gateway(harbor.socket, endpoint, folder) as way:
            # An agent changes its prompts and tools by the model's name, so all models go by one.
            harbor.run(todo, folder, "model", lambda: goes_on() and not way.left_unparsed(UNPARSED_CALLS))
        if way.left_unparsed(1):
            raise UserError(UNPARSED)
