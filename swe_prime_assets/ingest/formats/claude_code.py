"""Claude Code's session logs and `stream-json` output: one line for each block of a message."""

import re
from pathlib import Path

import msgspec
from msgspec import Struct

from swe_prime_assets.ingest.chat import Block, Turn, add_turns
from swe_prime_assets.ingest.decoding import decoded
from swe_prime_assets.ingest.fields import item_keys
from swe_prime_assets.ingest.limits import Unusable
from swe_prime_assets.ingest.rows import Row
from swe_prime_assets.ingest.transcript import Transcript

_INSTANCE_ID = re.compile(r"\binstance_id: *([\w.:/-]+)")


class _Turn(Turn):
    id: str | None = None
    model: str | None = None


class _Event(Struct, rename={"is_sidechain": "isSidechain"}):
    is_sidechain: bool = False
    parent_tool_use_id: str | None = None
    message: _Turn | str | None = None


def recognises(row: Row) -> bool:
    return not {"parentUuid", "parent_tool_use_id"}.isdisjoint(item_keys(row, "history"))


def read(row: Row, file: Path) -> Transcript:
    events = msgspec.convert(decoded(row["history"]), list[_Event])
    events = [event for event in events if not event.is_sidechain and not event.parent_tool_use_id]
    if not any(event.message for event in events):
        raise Unusable("the log of a sub-agent")
    transcript = Transcript(scaffold="claude-code")
    for turn in _turns(events):
        add_turns(transcript, [turn])
        # Claude Code writes its own notices, such as an error of the API, as the assistant.
        transcript.messages[-1].demonstration = turn.model == "<synthetic>"
    mentions = (_INSTANCE_ID.search(message.content) for message in transcript.messages if message.role == "user")
    transcript.instance_id = next((mention[1] for mention in mentions if mention), None)
    return transcript


def _turns(events: list[_Event]) -> list[_Turn]:
    """The blocks of one response share its id. Results can come between them, as calls run while it streams."""
    turns: list[_Turn] = []
    responses: dict[str | None, list[Block | str]] = {}
    for event in events:
        if not isinstance(turn := event.message, _Turn):
            continue
        if turn.id in responses and isinstance(turn.content, list):
            responses[turn.id] += turn.content
            continue
        if turn.id and isinstance(turn.content, list):
            responses[turn.id] = turn.content
        turns.append(turn)
    return turns
