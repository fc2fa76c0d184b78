"""OpenHands' completion logs: one request and its response, in a folder named after the instance."""

import re
from pathlib import Path

import msgspec
from msgspec import Struct

from swe_prime_assets.ingest.chat import Turn, add_turns, read_chat
from swe_prime_assets.ingest.fields import dig
from swe_prime_assets.ingest.limits import Unusable
from swe_prime_assets.ingest.rows import Row, plain_name
from swe_prime_assets.ingest.transcript import Transcript

_LOG_NAME = re.compile(r"(.*)-(\d{10}(?:\.\d+)?)\.json")


class _Choice(Struct):
    message: Turn


def recognises(row: Row) -> bool:
    return "messages" in row and "response" in row and "kwargs" in row


def read(row: Row, file: Path) -> Transcript:
    """`messages` is what the model was sent. `fncall_messages` is OpenHands' own translation of it."""
    if later := _later_log(file):
        raise Unusable("an earlier request of a run", f"{later.name} has the whole run")
    folder = file.absolute().parent.name
    transcript = read_chat(row["messages"], scaffold="openhands", instance_id=folder, tools=dig(row, "kwargs", "tools"))
    choices = msgspec.convert(dig(row, "response", "choices"), list[_Choice])
    add_turns(transcript, [choice.message for choice in choices[:1]])
    return transcript


def _later_log(file: Path) -> Path | None:
    """Each request is logged as MODEL-TIME.json, and repeats those before it."""
    if (own := _LOG_NAME.fullmatch(plain_name(file).name)) is None:
        return None
    names = {other: _LOG_NAME.fullmatch(plain_name(other).name) for other in file.parent.iterdir()}
    time, last = max((float(match[2]), other) for other, match in names.items() if match and match[1] == own[1])
    return last if time > float(own[2]) else None
