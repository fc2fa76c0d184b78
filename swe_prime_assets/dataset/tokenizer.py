"""The model's tokenizer, saved as transformers really loads it, with the chat template to use."""

from pathlib import Path
from typing import Any

import msgspec

from swe_prime_assets.core.errors import UserError
from swe_prime_assets.core.hub import fetch
from swe_prime_assets.core.settings.dataset import ModelSettings
from swe_prime_assets.dataset.chat import ChatFormat

TOKENIZER_FOLDER = "_tokenizer"
"""Its place inside a `masked_dataset`."""
STOP_TOKENS_FILE = "stop_tokens.json"
"""Beside the tokenizer's own files: the ids that end an assistant's turn."""

_FILES = ("config.json", "*token*.json", "vocab.*", "merges.txt", "*.model", "*.jinja")


def save_tokenizer(model: ModelSettings, folder: Path) -> None:
    """Write a folder that `AutoTokenizer` loads.

    A tokenizer's class can override its `tokenizer.json`, so only the file that transformers saves gives its ids.
    """
    template = _read(model.chat_template) if model.chat_template else None
    tokenizer = _load(model)
    tokenizer.chat_template = tokenizer.chat_template if template is None else template
    if not isinstance(tokenizer.chat_template, str):
        has = "several chat templates" if tokenizer.chat_template else "no chat template"
        raise UserError(f"{model.name} has {has}. Name the Jinja file to use in `model.chat_template`.")
    tokenizer.save_pretrained(folder)
    (folder / STOP_TOKENS_FILE).write_bytes(msgspec.json.encode(ChatFormat(folder).stop_ids))


def _read(template: Path) -> str:
    try:
        source = template.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"The chat template {template} is not UTF-8 text. Save it as UTF-8.") from None
    if "messages" not in source or template.suffix == ".json":
        raise UserError(f"{template} is not a chat template. Name a UTF-8 file of Jinja text that renders `messages`.")
    return source


def _load(model: ModelSettings) -> Any:
    from transformers import AutoTokenizer

    folder = fetch(model.name, only=_FILES)
    remedy = "Set `model.name` to a model on the Hub or a folder that has a tokenizer.json."
    try:
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:  # `tokenizers` raises no narrower class
        cause = str(error).strip().partition("\n")[0]
        raise UserError(f"Cannot load the tokenizer of {model.name} ({cause}). {remedy}") from error
    # Given a config and no vocabulary, transformers makes a tokenizer of special tokens alone.
    if not hasattr(tokenizer, "backend_tokenizer") or not tokenizer.tokenize("text"):
        raise UserError(f"{model.name} has no vocabulary that the `tokenizers` library can use. {remedy}")
    return tokenizer
