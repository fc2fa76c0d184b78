"""Whether the endpoint used up a trial's time. The gateway logs each request, and the driver reads that log."""

import json
from pathlib import Path

_LOG = "endpoint-requests.jsonl"


def log_request(trial: Path, asked: float, *, ended: float | None = None, failed: bool = False) -> None:
    """Once when it is sent, as it may never end, and again when it has."""
    with (trial / _LOG).open("a") as log:
        log.write(json.dumps([asked, ended, failed]) + "\n")


def delay_in(trial: Path, started: float, now: float) -> str | None:
    """How the endpoint held the agent up, if it did.

    An open request alone proves nothing, as an agent that is slow by itself can be stopped at any moment too.
    """
    # The last line can be half written.
    lines = (trial / _LOG).read_text().split("\n")[:-1] if (trial / _LOG).exists() else []
    requests = {asked: (ended, failed) for asked, ended, failed in map(json.loads, lines)}
    waits = [ended - asked for asked, (ended, _) in requests.items() if ended is not None]
    open_for = [now - asked for asked, (ended, _) in requests.items() if ended is None]
    if any(failed for _, failed in requests.values()):
        return "the time ran out after requests to the endpoint had failed"
    if max(open_for, default=0) > 2 * max(waits, default=0):
        return "the time ran out while a request to the endpoint hung"
    if sum(waits + open_for) > (now - started) / 2:
        return "most of the time went on waiting for the endpoint"
    return None
