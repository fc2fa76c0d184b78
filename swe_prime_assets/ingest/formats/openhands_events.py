"""OpenHands' `output.jsonl`: actions and observations, from which it builds each request anew."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from swe_prime_assets.core.records import Message
from swe_prime_assets.ingest.chat import Turn, add_turns
from swe_prime_assets.ingest.decoding import decoded
from swe_prime_assets.ingest.fields import dig, item_keys
from swe_prime_assets.ingest.rows import Row
from swe_prime_assets.ingest.scaffolds.openhands import FAILURE, Terminal
from swe_prime_assets.ingest.transcript import ERROR, Transcript, exited

_CUT = "\n[... Observation truncated due to length ...]\n"


class _Choice(Struct):
    message: Turn


class _Response(Struct):
    choices: list[_Choice]
    id: str | None = None


class _Origin(Struct):
    tool_call_id: str
    model_response: _Response


class _Arguments(Struct):
    content: str | None = None
    tools: Any = None


class _Extras(Struct):
    metadata: Terminal | None = None
    exit_code: int | None = None


class _Event(Struct):
    source: str | None = None
    action: str | None = None
    observation: str | None = None
    content: str | None = None
    args: _Arguments | None = None
    extras: _Extras | None = None
    tool_call_metadata: _Origin | None = None


def recognises(row: Row) -> bool:
    return {"action", "source"} <= set(item_keys(row, "history"))


def read(row: Row, file: Path) -> Transcript:
    transcript = Transcript(scaffold="openhands", patch=dig(row, "test_result", "git_patch"))
    limit = dig(row, "metadata", "llm_config", "max_message_chars")
    response = None
    for event in msgspec.convert(decoded(row["history"]), list[_Event]):
        origin, arguments = event.tool_call_metadata, event.args or _Arguments()
        if event.observation and origin:
            _add_result(transcript, event, origin.tool_call_id, limit)
        elif event.observation == "error":
            transcript.add(Message("user", f"{event.content}\n{FAILURE}"))
        elif origin and origin.model_response != response:
            # Each call of a response is an action of its own, and carries the whole response.
            response = origin.model_response
            add_turns(transcript, [choice.message for choice in response.choices[:1]])
        elif event.action == "system":
            transcript.add(Message("system", arguments.content or ""))
            transcript.tools = arguments.tools
        elif event.action == "message" and not origin:
            transcript.add(Message("assistant" if event.source == "agent" else "user", arguments.content or ""))
    return transcript


def _add_result(transcript: Transcript, event: _Event, call_id: str, limit: Any) -> None:
    """Its field `success` is no outcome: it can be true beside an exit code of 1."""
    reply, result, extras = event.content or "", None, event.extras or _Extras()
    if event.observation == "error":
        reply, result = f"{reply}\n{FAILURE}", ERROR
    elif extras.metadata:
        reply, result = extras.metadata.frame(reply), exited(extras.metadata.exit_code)
    elif extras.exit_code is not None:
        reply, result = f"{reply}\n[Command finished with exit code {extras.exit_code}]", exited(extras.exit_code)
    if isinstance(limit, int) and 1 < limit < len(reply):
        reply = reply[: limit // 2] + _CUT + reply[-(limit // 2) :]
    transcript.add(Message("tool", reply, tool_call_id=call_id), result)
