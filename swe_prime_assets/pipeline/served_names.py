"""An endpoint's address is no part of a key, so two experiments could get the score of one served model."""

from typing import Any

from swe_prime_assets.core.errors import UserError
from swe_prime_assets.core.settings.evaluation import EvaluationSettings
from swe_prime_assets.core.settings.experiment import Settings
from swe_prime_assets.pipeline.values import counted


def refuse_if_scores_would_mix(settings: Settings, experiment: str) -> None:
    place, model = _served_at(settings, experiment), _model_of(settings, experiment)
    own = settings.experiments[experiment].evaluation
    for name, other in settings.experiments.items():
        # `extends` and sweeps pass `served_name` on.
        if place and _served_at(settings, name) == place and _model_of(settings, name) != model:
            raise UserError(
                f"`{name}` evaluates another model under the same name at the same endpoint, so one of them would "
                "get the other's score. Give each its own `evaluation.served_name`, or leave that out."
            )
        if _differ_only_in_address(own, other.evaluation) and _model_of(settings, name) == model:
            raise UserError(
                f"`{name}` evaluates the same model at another `evaluation.endpoint`, so one of them would get the "
                "other's score. To compare two servers, serve the model under two names, and set each `served_name`."
            )


def _differ_only_in_address(one: EvaluationSettings, other: EvaluationSettings) -> bool:
    return one.needs_model and one.endpoint != other.endpoint and dict(counted(one)) == dict(counted(other))


def _served_at(settings: Settings, experiment: str) -> tuple[str, str] | None:
    evaluation = settings.experiments[experiment].evaluation
    if evaluation.benchmarks and evaluation.needs_model and evaluation.endpoint and evaluation.served_name:
        return evaluation.endpoint, evaluation.served_name
    return None


def _model_of(settings: Settings, experiment: str) -> Any:
    """All that decides the weights. For a checkpoint, that is every setting but the evaluation's."""
    own = settings.experiments[experiment]
    if own.evaluation.model == "base":
        return own.model.name
    return dict(counted(dict(own) | {"evaluation": None, "auto": None, "dumps": settings.dumps_of(own)}))
