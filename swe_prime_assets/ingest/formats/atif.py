"""Harbor's Agent Trajectory Interchange Format."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from swe_prime_assets.core.records import Message, Role
from swe_prime_assets.ingest.chat import Content, Turn, message_of, text_of, tool_call
from swe_prime_assets.ingest.decoding import decoded
from swe_prime_assets.ingest.fields import dig, name
from swe_prime_assets.ingest.rows import Row
from swe_prime_assets.ingest.transcript import Transcript


class _Call(Struct):
    function_name: str
    arguments: Any = None
    tool_call_id: str | None = None


class _Result(Struct):
    content: Content = None
    source_call_id: str | None = None


class _Observation(Struct):
    results: list[_Result] = []


class _Step(Struct):
    source: str
    message: Content = None
    reasoning_content: str | None = None
    tool_calls: list[_Call] | None = None
    observation: _Observation | None = None
    is_copied_context: bool | None = None


def recognises(row: Row) -> bool:
    return "steps" in row and str(dig(row, "schema_version")).startswith("ATIF")


def read(row: Row, file: Path) -> Transcript:
    messages: list[Message] = []
    for step in msgspec.convert(decoded(row["steps"]), list[_Step]):
        if step.source == "agent":
            messages += _exchange(step)
        # Later steps of the system are Harbor's notes on what the scaffold did.
        elif step.source == "user" or not messages:
            messages.append(message_of(Turn(step.source, step.message)))
    # Terminus hands the summing up of its context to copies of itself.
    scaffold = (name(dig(row, "agent", "name")) or "").partition("-summarization")[0]
    return Transcript(messages, scaffold=scaffold, tools=dig(row, "agent", "tool_definitions"))


def _exchange(step: _Step) -> list[Message]:
    """A turn that was copied from an earlier file of the run is a step there, and not again here."""
    calls = tuple(tool_call(call.function_name, call.arguments, call.tool_call_id) for call in step.tool_calls or ())
    turn = Message("assistant", text_of(step.message), calls, reasoning=step.reasoning_content or "")
    turn.demonstration = bool(step.is_copied_context)
    results = step.observation.results if step.observation else []
    role: Role = "tool" if calls else "user"
    return [turn, *(Message(role, text_of(r.content), tool_call_id=r.source_call_id or "") for r in results)]
