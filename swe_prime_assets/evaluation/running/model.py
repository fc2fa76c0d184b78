"""The model that is evaluated, and whether a server that we did not start serves it whole."""

import os
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from swe_prime_assets.core.errors import UserError
from swe_prime_assets.core.hub import Remote
from swe_prime_assets.core.settings.evaluation import EvaluationSettings
from swe_prime_assets.evaluation.running.endpoint import KEY, Endpoint
from swe_prime_assets.training.memory import read_config


@dataclass(frozen=True)
class Model:
    source: Path | Remote
    template: Path | None = None

    def at(self, url: str, settings: EvaluationSettings) -> Endpoint:
        """The address is no part of the key, so a score from a wrong server would outlive its mending."""
        name = self.source.repo if isinstance(self.source, Remote) else str(self.source)
        endpoint = Endpoint(url, settings.served_name or name, os.environ.get(KEY, "").strip() or None)
        card = endpoint.card()
        self._refuse_another_checkpoint(endpoint, PurePosixPath(str(card.get("root"))))
        if isinstance(context := card.get("max_model_len"), int):
            self._refuse_another_context(endpoint, context, settings.context_length)
        return endpoint

    def _refuse_another_checkpoint(self, endpoint: Endpoint, folder: PurePosixPath) -> None:
        """As when a model is trained again, and the server still has the last one under `served_name`."""
        own = self.source.resolve().name if isinstance(self.source, Path) else None
        if folder.parent.name == "finetuned_checkpoint" and folder.name != own:
            raise UserError(f"{endpoint.url} serves another checkpoint, {folder}. Serve {self.source} there.")

    def _refuse_another_context(self, endpoint: Endpoint, context: int, asked: int | None) -> None:
        """A run that fills the context counts as the model's failure."""
        wanted = asked or max(context, size_of(self.source, "max_position_embeddings"))
        if context != wanted:
            raise UserError(
                f"{endpoint.url} gives the model a context of {context:,} tokens, not {wanted:,}. "
                f"Serve it with that, or accept this one with `evaluation.context_length: {context}`."
            )


def size_of(model: Path | Remote, name: str) -> int:
    """A number of the model's config.json, or 0 if it has none by that name."""
    config = read_config(model)
    return int((config.get("text_config") or config).get(name, 0))
