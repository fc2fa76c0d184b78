"""The `.traj.json` files of mini-swe-agent 1 and 2."""

from pathlib import Path

import msgspec
from msgspec import Struct

from swe_prime_assets.ingest.chat import Turn, message_of
from swe_prime_assets.ingest.decoding import decoded
from swe_prime_assets.ingest.fields import dig, instance_id
from swe_prime_assets.ingest.rows import Row, plain_name
from swe_prime_assets.ingest.transcript import Transcript, exited

_BASH = {
    "name": "bash",
    "description": "Execute a bash command",
    "parameters": {
        "type": "object",
        "properties": {"command": {"type": "string", "description": "The bash command to execute"}},
        "required": ["command"],
    },
}
"""The one tool that version 2 offers, and does not log."""


class _Extra(Struct):
    returncode: int | None = None


class _Turn(Turn):
    extra: _Extra | None = None


def recognises(row: Row) -> bool:
    return "messages" in row and (
        str(dig(row, "trajectory_format")).startswith("mini-swe-agent") or dig(row, "info", "model_stats") is not None
    )


def read(row: Row, file: Path) -> Transcript:
    transcript = Transcript(
        scaffold="mini-swe-agent",
        instance_id=instance_id(row) or plain_name(file).stem.removesuffix(".traj"),
        patch=dig(row, "info", "submission"),
    )
    for turn in msgspec.convert(decoded(row["messages"]), list[_Turn]):
        # The model is never sent the closing `exit`.
        if turn.role != "exit":
            code = turn.extra.returncode if turn.extra else None
            transcript.add(message_of(turn), None if code is None else exited(code))
    if any(message.tool_calls for message in transcript.messages):
        transcript.tools = [_BASH]
    return transcript
