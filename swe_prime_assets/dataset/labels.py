"""Reading the stored `labels` back, step by step. Nothing here looks at a score or at the threshold."""

from collections.abc import Callable, Collection
from functools import lru_cache

import numpy as np
import polars as pl

from swe_prime_assets.core.tables.dataset import IGNORED
from swe_prime_assets.dataset.encoder import Ids
from swe_prime_assets.dataset.tokenizer import TOKENIZER_FOLDER
from swe_prime_assets.store.output import Output

Decode = Callable[[Ids], str]


def labels_by_step(dataset: Output, trajectory_ids: Collection[str]) -> dict[str, list[Ids]]:
    """For each step that a run's row holds, the tokens with loss from its start to the next step's.

    All rows from the first to the last of these runs are read, so ask for neighbours in the order of their ids.
    """
    is_wanted = pl.col("trajectory_id").is_in(trajectory_ids)
    places = dataset.scan().select("trajectory_id").with_row_index().filter(is_wanted).collect()["index"]
    if places.is_empty():
        return {}
    stretch = dataset.scan().slice(places[0], places[-1] - places[0] + 1)
    rows = stretch.select("trajectory_id", "labels", "step_starts").collect().filter(is_wanted)
    return {
        trajectory_id: [labels[labels != IGNORED] for labels in np.split(row.to_numpy(), starts.to_numpy()[1:])]
        for trajectory_id, row, starts in zip(*rows.get_columns(), strict=True)
    }


def decoder(dataset: Output) -> Decode:
    """Turns a dataset's tokens into text, with its control tokens."""
    return _decoder((dataset.folder / TOKENIZER_FOLDER / "tokenizer.json").read_bytes())


@lru_cache(maxsize=1)
def _decoder(definition: bytes) -> Decode:
    """Cached by content, as the arms of a sweep each have a copy of one tokenizer."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_buffer(definition)
    return lambda ids: tokenizer.decode(ids.tolist(), skip_special_tokens=False)
