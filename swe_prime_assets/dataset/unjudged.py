"""A dataset that lacks runs on which the judge failed. It can be inspected, but is used only if the user says so."""

from swe_prime_assets.core.errors import UserError
from swe_prime_assets.core.settings.training import TrainingSettings
from swe_prime_assets.store.output import Output


def refuse_unjudged(dataset: Output, training: TrainingSettings) -> None:
    """An arm that lacks runs by accident is not comparable, and is trained again once a later run has judged them."""
    if (count := dataset.manifest.figures.get("runs_unjudged")) and not training.allow_unjudged:
        raise UserError(
            f"The dataset is incomplete: the judge failed on {count:,} of the selected runs, and the table `excluded` "
            "says why. `swe-prime run` tries them again. To train or export without them, set "
            "`training.allow_unjudged: true`."
        )
