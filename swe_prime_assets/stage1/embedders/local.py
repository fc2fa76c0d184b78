"""A sentence-transformers model, loaded in this process."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from swe_prime_assets.core.errors import UserError
from swe_prime_assets.core.hub import Remote, fetch

# Repositories often hold the same weights several times over: for ONNX, OpenVINO, TensorFlow and as a pickle.
_FILES = ["*.json", "*.txt", "*.model", "*.jinja", "*.safetensors", "*_Dense/pytorch_model.bin"]
_OLDER_WEIGHTS = ["pytorch_model*.bin"]

_BATCH_TEXTS = 32
_BATCH_TOKENS = 16_384


def embed(texts: Sequence[str], source: Path | Remote) -> Iterator[tuple[str, ArrayLike, bool]]:
    import torch

    try:
        yield from _encode(_load(source), texts)
    except torch.OutOfMemoryError:
        raise UserError(
            f"{source} does not fit in the GPU's free memory. "
            "Serve it elsewhere and set `embedding.api_base`, or set a smaller `embedding.model`."
        ) from None
    finally:
        # Training may follow in a child process, and needs the memory that torch would keep for this one.
        gc.collect()
        torch.cuda.empty_cache()


def download(source: Path | Remote) -> Path:
    folder = fetch(source, only=_FILES)
    return folder if any(folder.glob("*.safetensors")) else fetch(source, only=_OLDER_WEIGHTS)


def _load(source: Path | Remote) -> Any:
    from safetensors import SafetensorError
    from sentence_transformers import SentenceTransformer

    folder = download(source)
    try:
        # `auto` keeps the checkpoint's own precision: 16 GB for the paper's model, half of what float32 takes.
        # Kernels are code from the hub too.
        options = {"dtype": "auto", "use_kernels": False}
        return SentenceTransformer(str(folder), trust_remote_code=False, model_kwargs=options)
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise UserError(
            f"Cannot load {source} ({cause}). Set `embedding.model` to a sentence-transformers model. "
            "Code that comes with a model is never run: serve such a model yourself, and set `embedding.api_base`."
        ) from error


def _encode(model: Any, texts: Sequence[str]) -> Iterator[tuple[str, ArrayLike, bool]]:
    lengths = {text: _tokens(model, text) for text in texts}
    limit = model.max_seq_length or max(lengths.values())
    for batch in batches({text: min(length, limit) for text, length in lengths.items()}):
        vectors = model.encode(batch, batch_size=len(batch), show_progress_bar=False)
        yield from zip(batch, vectors, (lengths[text] > limit for text in batch), strict=True)


def _tokens(model: Any, text: str) -> int:
    whole = {"text": {"truncation": False, "verbose": False}}
    features = model.preprocess([text], prompt=model.prompts.get(model.default_prompt_name), processing_kwargs=whole)
    return int(features["input_ids"].numel())


def batches(lengths: Mapping[str, int]) -> Iterator[list[str]]:
    """Texts of like length, few where they are long. The longest go first, so that a lack of memory shows at once."""
    texts = sorted(lengths, key=lambda text: (-lengths[text], text))
    start = 0
    while start < len(texts):
        size = max(1, min(_BATCH_TEXTS, _BATCH_TOKENS // max(1, lengths[texts[start]])))
        yield texts[start : start + size]
        start += size
