"""Rows with the items of OpenAI's Responses API, as NeMo Gym writes them."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from swe_prime_assets.core.records import Message
from swe_prime_assets.ingest.chat import Content, Turn, message_of, text_of, tool_call
from swe_prime_assets.ingest.fields import dig
from swe_prime_assets.ingest.rows import Row
from swe_prime_assets.ingest.transcript import Transcript


class _Item(Struct):
    type: str = "message"
    role: str = "assistant"
    content: Content = None
    summary: Content = None
    name: str = ""
    arguments: Any = None
    call_id: str | None = None
    output: Content = None


def recognises(row: Row) -> bool:
    return "responses_create_params" in row or ("agent" in row and dig(row, "trajectory", "output") is not None)


def read(row: Row, file: Path) -> Transcript:
    prompt = dig(row, "responses_create_params", "input") or []
    output = dig(row, "trajectory", "output") or dig(row, "response", "output") or []
    items = [_Item(role="user", content=prompt)] if isinstance(prompt, str) else msgspec.convert(prompt, list[_Item])
    transcript = Transcript(tools=dig(row, "responses_create_params", "tools"), patch=dig(row, "model_patch"))
    for item in (*items, *msgspec.convert(output, list[_Item])):
        _add(transcript.messages, item)
    return transcript


def _add(messages: list[Message], item: _Item) -> None:
    """The reasoning, the text and the calls of one turn are items of their own."""
    if item.type == "function_call_output":
        messages.append(Message("tool", text_of(item.output), tool_call_id=item.call_id or ""))
        return
    if item.role != "assistant":
        messages.append(message_of(Turn(item.role, item.content)))
        return
    if not messages or messages[-1].role != "assistant":
        messages.append(Message("assistant", ""))
    turn = messages[-1]
    if item.type == "message":
        turn.content += text_of(item.content)
    elif item.type == "reasoning":
        turn.reasoning += text_of(item.content or item.summary)
    else:
        turn.tool_calls += (tool_call(item.name or item.type, item.arguments, item.call_id),)
