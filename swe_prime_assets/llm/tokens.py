"""Counting tokens, with one tokenizer for every model: the one that litellm ships."""

from functools import cache
from importlib import import_module
from typing import Any

import msgspec

from swe_prime_assets.llm.library import load_litellm
from swe_prime_assets.llm.records import Request

# The tokenizer's time grows faster than the length of an unbroken word.
_PIECE = 20_000
# What a provider adds of its own: role markers, and instructions for structured output.
_MOST_FRAMING_TOKENS = 512
# Ollama cuts a prompt to its context or to half of that, give or take a few tokens.
_FULL_CONTEXTS = frozenset(2**power + slack for power in range(11, 21) for slack in range(-4, 5))


def count_tokens(text: str) -> int:
    encode = _tokenizer().encode_ordinary
    return sum(len(encode(text[start : start + _PIECE])) for start in range(0, len(text), _PIECE))


def input_tokens(request: Request) -> int:
    return sum(count_tokens(message["content"]) for message in request.messages)


def most_input_tokens(request: Request) -> int:
    """A bound for any tokenizer, as no token is shorter than a byte."""
    return len(msgspec.json.encode([request.messages, request.schema])) + _MOST_FRAMING_TOKENS


def was_cut(request: Request, tokens_read: int) -> bool:
    """Whether a server says that it read just a full context, which is clearly less than it was sent."""
    return tokens_read in _FULL_CONTEXTS and tokens_read < 0.8 * input_tokens(request)


@cache
def _tokenizer() -> Any:
    load_litellm()
    return import_module("litellm.litellm_core_utils.default_encoding").encoding
