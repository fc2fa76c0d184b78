"""A server that speaks OpenAI's protocol, as this machine sees it."""

import time
from dataclasses import dataclass, field
from typing import Any

import httpx2

from swe_prime_assets.core.errors import UserError
from swe_prime_assets.evaluation.running.tool_calls import UNPARSED, was_parsed

KEY = "SWE_PRIME_ENDPOINT_KEY"
REPLY_SECONDS = 3600
"""A task need not have a time limit, and must not wait for ever."""

_PROBE = {
    "messages": [{"role": "user", "content": "List the files in the current folder."}],
    "tools": [
        {
            "type": "function",
            "function": {
                "name": "execute_bash",
                "description": "Run a shell command.",
                "parameters": {"type": "object", "properties": {"command": {"type": "string"}}},
            },
        }
    ],
    "max_tokens": 2048,
    "temperature": 0,
}


@dataclass(frozen=True)
class Endpoint:
    url: str
    model: str
    key: str | None = field(default=None, repr=False)

    def client(self) -> httpx2.Client:
        """A request never waits for a free connection."""
        return httpx2.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {self.key}"} if self.key else {},
            timeout=httpx2.Timeout(REPLY_SECONDS, connect=30),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=0),
            trust_env=httpx2.URL(self.url).host not in ("127.0.0.1", "localhost", "::1"),
        )

    def models(self) -> httpx2.Response | None:
        """Its answer when asked for its models, or None if it gives none."""
        try:
            with self.client() as client:
                return client.get("models", timeout=30)
        except httpx2.HTTPError:
            return None

    def card(self) -> dict[str, Any]:
        """What it says of our model. Some servers answer for any name, so one that lists only others is refused."""
        if (answer := self.models()) is None:
            return {}
        if answer.status_code in (401, 403):
            raise UserError(f"{self.url} refuses us (HTTP {answer.status_code}). Put its key in {KEY}.")
        if (cards := _cards(answer)) and self.model not in cards:
            raise UserError(
                f"{self.url} serves {', '.join(list(cards)[:5])}, and not {self.model}. "
                "Serve that, or give the name that it has there in `evaluation.served_name`."
            )
        return cards.get(self.model, {})

    def refuse_if_unparsed(self) -> None:
        """For sandboxes whose requests we do not see: ask for a tool call ourselves."""
        try:
            with self.client() as client:
                reply = client.post("chat/completions", json=_PROBE | {"model": self.model}, timeout=300)
        except httpx2.HTTPError:
            return
        if lacks_parser(reply) or was_parsed(_PROBE, reply.content) is False:
            raise UserError(UNPARSED)


class Watch:
    """Notices an endpoint that has died or hangs. Tasks would wait for it until their time is up, and so fail."""

    def __init__(self, endpoint: Endpoint, every: float = 20, patience: int = 3) -> None:
        self._endpoint, self._every, self._patience = endpoint, every, patience
        self._due = time.monotonic() + every
        self._misses = 0 if endpoint.models() else patience

    def is_up(self) -> bool:
        if self._misses < self._patience and time.monotonic() >= self._due:
            self._misses = 0 if self._endpoint.models() else self._misses + 1
            self._due = time.monotonic() + self._every
        return self._misses < self._patience


def lacks_parser(reply: httpx2.Response) -> bool:
    """vLLM without a parser refuses a request with tools, and names the flag."""
    return reply.status_code == 400 and b"--tool-call-parser" in reply.content


def _cards(answer: httpx2.Response) -> dict[str, dict[str, Any]]:
    try:
        return {str(card["id"]): card for card in answer.json()["data"]}
    except (ValueError, KeyError, TypeError):
        return {}
