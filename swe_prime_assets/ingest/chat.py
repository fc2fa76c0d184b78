"""Messages in the shapes of OpenAI's and Anthropic's APIs, which most formats hold somewhere."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct

from swe_prime_assets.core.records import Message, Role, ToolCall
from swe_prime_assets.ingest.decoding import decoded, encode
from swe_prime_assets.ingest.limits import Unusable, check_depth
from swe_prime_assets.ingest.transcript import ERROR, Result, Transcript, exited

ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "tool": "tool",
    "function": "tool",
}
_NOT_TEXT = ("tool_use", "tool_result", "thinking", "redacted_thinking")
_EXIT_CODE = re.compile(r"Exit code (\d+)(?!\d|\nCommand timed out)")


class Block(Struct, gc=False):
    type: str = "text"
    text: str | None = None
    thinking: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    tool_use_id: str | None = None
    content: "Content" = None
    is_error: bool | None = None


Content = str | list[Block | str] | None


class Function(Struct, gc=False):
    name: str
    arguments: Any = None


class NativeCall(Struct, gc=False):
    function: Function
    id: str | None = None


class Turn(Struct, gc=False):
    role: str
    content: Content = None
    tool_calls: list[NativeCall] | str | None = None
    function_call: Function | None = None
    tool_call_id: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None


def read_chat(messages: Any, **known: Any) -> Transcript:
    """The transcript of a list of messages. `known` are its other fields."""
    transcript = Transcript(**known)
    add_turns(transcript, msgspec.convert(decoded(messages), list[Turn]))
    return transcript


def add_turns(transcript: Transcript, turns: Iterable[Turn]) -> None:
    for turn in turns:
        if isinstance(turn.content, list):
            _add_blocks(transcript, turn, turn.content)
        else:
            transcript.messages.append(message_of(turn))


def message_of(turn: Turn) -> Message:
    if (role := ROLES.get(turn.role) or ROLES.get(turn.role.strip().lower())) is None:
        raise Unusable("a message has an unknown role", f"`{turn.role[:50]}`")
    text = turn.content if isinstance(turn.content, str) else text_of(turn.content)
    if role != "assistant":
        return Message(role, text, (), turn.tool_call_id or "")
    return Message(role, text, _calls(turn), "", turn.reasoning_content or turn.reasoning or "")


def text_of(content: Content) -> str:
    """The text of a message. A part that is no text, such as an image, leaves its type in brackets."""
    if not isinstance(content, list):
        return content or ""
    blocks = (Block(text=part) if isinstance(part, str) else part for part in content)
    return "".join(f"[{b.type}]" if b.text is None else b.text for b in blocks if b.type not in _NOT_TEXT)


def tool_call(name: str, arguments: Any, call_id: str | None) -> ToolCall:
    if not isinstance(arguments, str):
        check_depth(arguments)
        arguments = encode({} if arguments is None else arguments)
    return ToolCall(name, arguments, call_id or "")


def _calls(turn: Turn) -> tuple[ToolCall, ...]:
    calls = turn.tool_calls
    if isinstance(calls, str):
        calls = msgspec.convert(decoded(calls) or [], list[NativeCall])
    if not calls:
        calls = [NativeCall(turn.function_call)] if turn.function_call else []
    return tuple(map(_native, calls))


def _native(call: NativeCall) -> ToolCall:
    name, arguments = call.function.name, call.function.arguments
    return ToolCall(name, arguments, call.id or "") if type(arguments) is str else tool_call(name, arguments, call.id)


def _add_blocks(transcript: Transcript, turn: Turn, content: list[Block | str]) -> None:
    """Anthropic's API has calls, results and reasoning among the parts of a message."""
    blocks = [part for part in content if isinstance(part, Block)]
    results = [block for block in blocks if block.type == "tool_result"]
    for block in results:
        text = text_of(block.content)
        transcript.add(Message("tool", text, (), block.tool_use_id or ""), _failure(text) if block.is_error else None)
    message = message_of(turn)
    message.tool_calls += tuple(tool_call(b.name or "", b.input, b.id) for b in blocks if b.type == "tool_use")
    message.reasoning = message.reasoning or "".join(block.thinking or "" for block in blocks)
    if message.content or not results:
        transcript.add(message)


def _failure(text: str) -> Result:
    return exited(int(match[1])) if (match := _EXIT_CODE.match(text)) else ERROR
