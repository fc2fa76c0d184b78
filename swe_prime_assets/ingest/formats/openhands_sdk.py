"""The events of the OpenHands SDK: as a log, or as `history` in a row of its `output.jsonl`."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from swe_prime_assets.core.records import Message
from swe_prime_assets.ingest.chat import Block, Content, Function, Turn, message_of, text_of, tool_call
from swe_prime_assets.ingest.decoding import decoded
from swe_prime_assets.ingest.fields import dig, item_keys, text
from swe_prime_assets.ingest.rows import Row
from swe_prime_assets.ingest.scaffolds.openhands import Terminal
from swe_prime_assets.ingest.transcript import ERROR, OK, Result, Transcript, exited


class _Observation(Struct):
    content: Content = None
    output: str | None = None
    message: str | None = None
    error: bool | str | None = None
    is_error: bool = False
    metadata: Terminal | None = None


class _Call(Struct):
    """Early releases nest the name and the arguments in `function`."""

    id: str | None = None
    name: str = ""
    arguments: Any = None
    function: Function | None = None


class _Event(Struct):
    kind: str
    system_prompt: Block | None = None
    tools: Any = None
    llm_message: Turn | None = None
    extended_content: Content = None
    thought: Content = None
    reasoning_content: str | None = None
    tool_call: _Call | None = None
    llm_response_id: str | None = None
    tool_call_id: str | None = None
    observation: _Observation | None = None
    error: str | None = None
    rejection_reason: str | None = None
    summary: str | None = None


def recognises(row: Row) -> bool:
    return {"kind", "source", "timestamp"} <= set(item_keys(row, "history"))


def read(row: Row, file: Path) -> Transcript:
    transcript = Transcript(scaffold="openhands", patch=dig(row, "test_result", "git_patch"))
    turns: dict[str | None, Message] = {}
    for event in msgspec.convert(decoded(row["history"]), list[_Event]):
        if event.system_prompt:
            transcript.add(Message("system", event.system_prompt.text or ""))
            transcript.tools = event.tools
        elif event.llm_message:
            transcript.add(message := message_of(event.llm_message))
            message.content += text_of(event.extended_content)
        elif event.tool_call:
            # The calls of one response are events of their own.
            if not event.llm_response_id or event.llm_response_id not in turns:
                transcript.add(Message("assistant", text_of(event.thought), reasoning=event.reasoning_content or ""))
                turns[event.llm_response_id] = transcript.messages[-1]
            call = event.tool_call.function or event.tool_call
            turns[event.llm_response_id].tool_calls += (tool_call(call.name, call.arguments, event.tool_call.id),)
        elif event.tool_call_id:
            reply, result = _reply(event)
            transcript.add(Message("tool", reply, tool_call_id=event.tool_call_id), result)
        elif event.kind == "Condensation" and event.summary:
            transcript.add(Message("user", event.summary))
    return transcript


def _reply(event: _Event) -> tuple[str, Result]:
    """A command's `error` is no outcome: it can be false beside an exit code of 1."""
    if (seen := event.observation) is None:
        return event.error or event.rejection_reason or "", ERROR
    reply = text(seen.error) or text_of(seen.content) or seen.output or seen.message or ""
    if seen.metadata:
        return seen.metadata.frame(reply), exited(seen.metadata.exit_code)
    return reply, ERROR if seen.error or seen.is_error else OK
