"""The second view of a run: its calls, each with its reply and its outcome."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import msgspec

from swe_prime_assets.core.records import Call, Message, ToolCall
from swe_prime_assets.ingest.decoding import decode
from swe_prime_assets.ingest.limits import Unusable, check_depth
from swe_prime_assets.ingest.scaffolds.base import Scaffold
from swe_prime_assets.ingest.tools import meaning
from swe_prime_assets.ingest.transcript import ERROR, NO_RESULT, Transcript

_decode_flat = msgspec.json.Decoder(dict[str, str | bool | int | list[int] | None]).decode
"""The arguments of nearly every call, whose depth then needs no check."""


def derive_calls(transcript: Transcript, scaffold: Scaffold, aliases: Mapping[str, str]) -> list[Call]:
    messages, results = transcript.messages, transcript.results
    attempts = list(_attempts(messages, scaffold))
    meanings = [meaning(aliases.get(tool, tool), arguments) for _, tool, arguments, _ in attempts]
    calls = []
    for (step, tool, arguments, reply), (action, path, text) in zip(attempts, meanings, strict=True):
        if reply is None or action == "invalid":
            outcome, exit_code = NO_RESULT if reply is None else ERROR
        else:
            outcome, exit_code = results.get(reply) or scaffold.result(action, messages[reply].content)
        # Models make up tools and arguments. What the scaffold refused is no gap in our knowledge.
        if action == "unknown" and outcome == "error":
            action = "invalid"
        calls.append(Call(step, tool, arguments, action, outcome, path, text, exit_code, reply))
    if scaffold.amend:
        scaffold.amend(calls, messages)
    return calls


def _attempts(messages: list[Message], scaffold: Scaffold) -> Iterator[tuple[int, str, Any, int | None]]:
    """The step, the tool, the arguments and the index of the reply, for each call that the model made or botched."""
    turns = [index for index, message in enumerate(messages) if message.role == "assistant"]
    step = -1
    for index, end in pairwise([*turns, len(messages)]):
        if (turn := messages[index]).demonstration:
            continue
        step += 1
        # Nearly every step is one call and its result.
        if end == index + 2 and len(turn.tool_calls) == 1:
            yield step, turn.tool_calls[0].name, parsed_arguments(turn.tool_calls[0]), index + 1
            continue
        if turn.tool_calls:
            for call, reply in zip(turn.tool_calls, _replies(messages, index, end), strict=True):
                yield step, call.name, parsed_arguments(call), reply
        else:
            reply = index + 1 if index + 1 < end else None
            botched = [("", turn.content)] if scaffold.must_act and reply else []
            for tool, arguments in scaffold.written_calls(turn.content) or botched:
                yield step, tool, arguments, reply
        for later in range(index + 2, end):
            if messages[later].role == "user" and scaffold.is_complaint(messages[later].content):
                yield step, "", f"(a turn before message {later} that was not logged)", later


def _replies(messages: list[Message], index: int, end: int) -> list[int | None]:
    """The reply to each native call of a turn: by its id, or where replies have none, by its place."""
    calls = messages[index].tool_calls
    if len(calls) == 1:
        return [index + 1 if index + 1 < end else None]
    waiting: dict[str, list[int]] = {}
    for reply in reversed(range(index + 1, end)):
        if messages[reply].role == "tool":
            waiting.setdefault(messages[reply].tool_call_id, []).append(reply)
    return [found.pop() if (found := waiting.get(call.id) or waiting.get("")) else None for call in calls]


def parsed_arguments(call: ToolCall) -> Any:
    """Arguments that are no JSON object stay as they were written."""
    try:
        return _decode_flat(call.arguments)
    except msgspec.DecodeError:
        pass
    try:
        check_depth(arguments := decode(call.arguments or "{}"))
    except Unusable:
        return call.arguments
    return arguments
