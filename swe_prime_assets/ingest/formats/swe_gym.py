"""SWE-Gym's rows of OpenHands runs."""

import re
from pathlib import Path

from swe_prime_assets.ingest.chat import read_chat
from swe_prime_assets.ingest.fields import dig, instance_id
from swe_prime_assets.ingest.rows import Row
from swe_prime_assets.ingest.transcript import Transcript

_COPY_NUMBER = re.compile(r"(?<=\d)_\d+$")


def recognises(row: Row) -> bool:
    return "messages" in row and "run_id" in row and "test_result" in row


def read(row: Row, file: Path) -> Transcript:
    return read_chat(
        row["messages"],
        scaffold="openhands",
        # Some copies number the runs of an issue by adding to its id.
        instance_id=_COPY_NUMBER.sub("", instance_id(row) or ""),
        tools=dig(row, "tools"),
        patch=dig(row, "test_result", "git_patch"),
    )
