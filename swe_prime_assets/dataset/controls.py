"""Control tokens, and how a message's text is kept from becoming one."""

import re
import uuid
from collections.abc import Collection, Iterable
from itertools import groupby
from typing import Any

BREAK = uuid.uuid4().hex
"""Splits a control token's text while a run is rendered, and is removed as it is encoded, once control tokens have
been matched. Letters and digits pass unchanged through a template's filters, and no run can hold these."""


class ControlTokens:
    """The added tokens that are special, that look like a tag, as `<tool_call>` and `[gMASK]` do, or are `declared`."""

    def __init__(self, added_tokens: Iterable[dict[str, Any]], declared: Collection[str] = ()) -> None:
        self.ids: dict[str, int] = {
            token["content"]: token["id"]
            for token in added_tokens
            if token["special"] or token["content"] in declared or re.fullmatch(r"<.+>|\[.+\]", token["content"])
        }
        self._unit = re.compile("|".join([*map(re.escape, sorted(self.ids, key=len, reverse=True)), "."]), re.DOTALL)
        # A pattern with one first character is searched for eight times as fast as one with several.
        self._starts = [
            re.compile(f"{re.escape(first)}(?={'|'.join(re.escape(token[1:]) for token in tokens)})")
            for first, tokens in groupby(sorted(self.ids), lambda token: token[0])
        ]

    def defuse(self, value: Any) -> Any:
        """The same JSON value, with a `BREAK` in every control token's text."""
        if isinstance(value, str):
            for start in self._starts:
                value = start.sub(_broken, value)
            return value
        if isinstance(value, dict):
            return {self.defuse(key): self.defuse(item) for key, item in value.items()}
        return [self.defuse(item) for item in value] if isinstance(value, list) else value

    def units(self, text: str) -> list[str]:
        """A short text as its control tokens and its other characters."""
        return self._unit.findall(text)

    def among(self, units: Iterable[str]) -> list[str]:
        return [unit for unit in units if unit in self.ids]


def _broken(start: re.Match[str]) -> str:
    return start[0] + BREAK
