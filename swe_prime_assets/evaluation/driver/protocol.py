"""What both sides of the driver know."""

from dataclasses import dataclass, field
from typing import Any

FAULT = "endpoint-fault.txt"
"""In a trial's folder: why the endpoint did not serve its last request. The gateway writes it."""
SOCKET = "model.sock"
GATEWAY = "/run/swe-prime"
"""Where a local sandbox finds the socket, and `forward.py`."""
PORT = 28417
"""The socket's port on a sandbox's own loopback. OpenHands draws its ports from above 30,000."""
SANDBOX_KEY = "SWE_PRIME_SANDBOX_KEY"
"""The variable with the endpoint's key for a remote sandbox, in which the model can read it."""


@dataclass(frozen=True)
class Request:
    action: str
    agent: str
    agent_options: dict[str, Any]
    sandbox: str
    sandbox_options: dict[str, Any]
    images: str | None
    concurrency: int
    openhands: str
    """The environment with OpenHands, for a sandbox that has no network to install it from."""
    openhands_pins: str
    gateway: str | None
    """For a local sandbox: the folder with the socket."""
    endpoint: str | None
    """For a remote one: the model's address."""
    served_name: str = "model"
    dataset: str = ""
    tasks: dict[str, str] = field(default_factory=dict)
    """Task folders, by the name of their trial."""
    trials: str = "."


class Refusal(Exception):
    """Something that the user can put right."""
