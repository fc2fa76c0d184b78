"""What is asked of a model, and what comes back."""

from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct


class Request(Struct, frozen=True):
    """A question whose answer is JSON. A later `attempt` tells the model the `fault` of the one before."""

    system: str
    user: str
    schema: dict[str, Any]
    attempt: int = 1
    fault: str = ""

    @property
    def messages(self) -> list[dict[str, str]]:
        again = f"\n\nThis is attempt {self.attempt}. Your last reply was refused: {self.fault}" if self.fault else ""
        return [{"role": "system", "content": self.system}, {"role": "user", "content": self.user + again}]


class Reply(Struct, frozen=True, omit_defaults=True):
    """`end` is `cut` at the token limit, and `overflow` if the request was too long for the model to read whole."""

    text: str
    end: Literal["whole", "cut", "overflow"] = "whole"
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float = 0.0
    stored: bool = False
    """It came from the cache, and cost nothing this time."""


Ask = Callable[[Request], Reply]


class Usage(Struct):
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float = 0.0

    def add(self, reply: Reply) -> None:
        self.requests += 1
        self.input_tokens += reply.input_tokens
        self.output_tokens += reply.output_tokens
        self.cost_usd += reply.cost_usd


class NoAnswer(Exception):
    """One question got no usable reply. Others may, and so may this one next time."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(f"{reason}: {detail}")
        self.reason = reason
        self.detail = detail


class Overflow(NoAnswer):
    def __init__(self) -> None:
        super().__init__(
            "too long for the judge's context",
            "Use a model with a longer context, lower `judge.max_output_tokens`, or leave `judge.clip` on.",
        )
