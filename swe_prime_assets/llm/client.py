"""Calling the model: within the limits and the cap, through faults, and never twice for one request."""

import random
import time
from collections.abc import Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from threading import Event, Semaphore, Thread
from typing import Any

from msgspec.structs import replace

from swe_prime_assets.core.errors import UserError
from swe_prime_assets.llm.answers import ATTEMPTS, invalid_replies
from swe_prime_assets.llm.faults import Fault, fault_of
from swe_prime_assets.llm.ledger import Ledger
from swe_prime_assets.llm.library import connection, load_litellm, split_model
from swe_prime_assets.llm.pacing import Pacer
from swe_prime_assets.llm.prices import Tariff
from swe_prime_assets.llm.protocol import Completion, response_format, sampling
from swe_prime_assets.llm.records import NoAnswer, Reply, Request
from swe_prime_assets.llm.replies import Replies
from swe_prime_assets.llm.tokens import input_tokens, was_cut

_LONGEST_BACKOFF = 60.0
_LONGEST_RETRY_AFTER = 3600.0
_GRACE_SECONDS = 3.0
_FATAL = ("key", "model", "credit", "unsendable")
_REMEDIES = {
    "key": "The key for `{model}` is missing or was refused. Export it in the provider's usual variable",
    "model": "The server does not have `{model}`. Check `judge.model`, and the end of `judge.api_base` (often /v1)",
    "credit": "The account behind `{model}` has run out of credit. Add some, and run again",
    "unsendable": "No request to `{model}` can be made. Check its key for a line break or another stray character",
    "unreachable": "The server of `{model}` cannot be reached. Check `judge.api_base`, and that the server is up",
    "busy": "The server of `{model}` asks for a pause of over an hour. Run again later",
}
_WAITING_FOR_BATCH = (
    "`judge.batch` is on, and some requests have no reply yet. Write them with `swe-prime batch write`, and take "
    "their replies in with `swe-prime batch read`, until none is left. Or turn `judge.batch` off to send them now."
)


class Client:
    """Threads share one. `ask` raises NoAnswer if one request failed, and UserError if all others would too."""

    def __init__(self, replies: Replies, ledger: Ledger) -> None:
        self.judge = judge = replies.judge
        self._replies = replies
        self._ledger = ledger
        self._connection = connection(judge.model, judge.api_base, judge.timeout)
        self._sampling = sampling(judge, *split_model(judge.model))
        self._tariff = Tariff(judge, batch=False)
        self._pacer = Pacer(judge.requests_per_minute, judge.tokens_per_minute)
        self._slots = Semaphore(judge.concurrency)
        self._stopped = Event()
        self._abandoned: Future[None] = Future()
        self._why_stopped = "The judge was stopped."
        self._structured = True

    def ask(self, request: Request) -> Reply:
        key = self._replies.key(request)
        if reply := self._replies.get(key):
            return reply
        if self.judge.batch:
            raise invalid_replies(request) if request.attempt > ATTEMPTS else UserError(_WAITING_FOR_BATCH)
        with self._replies.lock(key):
            return self._replies.get(key) or self._send_with_retries(request, key)

    def forget(self, requests: Iterable[Request]) -> None:
        for request in requests:
            self._replies.forget(self._replies.key(request))

    def stop(self) -> None:
        """Send nothing more. Requests in flight are paid for, so their replies are still stored."""
        self._stopped.set()

    def abandon(self) -> None:
        """Stop, and wait only a moment for requests in flight, as after Ctrl-C: a model can think for minutes."""
        self.stop()
        self._abandoned.set_result(None)

    def _send_with_retries(self, request: Request, key: str) -> Reply:
        failures = 0
        while True:
            structured = self._structured
            if isinstance(result := self._send(request, key, structured), Reply):
                return result
            if result.kind == "schema" and structured:
                self._structured = False
            elif result.kind in ("schema", "refused"):
                raise NoAnswer("the judge's server refused the request", result.message)
            # Two more tries make the default backoff outlast a limit that is counted by the minute.
            elif failures < self.judge.retries + 2 * (result.status == 429):
                self._stopped.wait(result.retry_after or min(2**failures, _LONGEST_BACKOFF) * random.uniform(0.5, 1))
                failures += 1
            elif result.kind == "unreachable":
                raise self._give_up(result)
            else:
                raise NoAnswer("the judge's server kept failing", result.message)

    def _send(self, request: Request, key: str, structured: bool) -> Reply | Fault:
        most = self._tariff.most(request)
        with self._slots, self._ledger.holding(most) as bill:
            self._await_turn(request)
            bill.cost = None
            result = self._call_unless_abandoned(request, structured)
            bill.cost = _billed(result)
            if isinstance(result, Reply):
                self._replies.put(key, result)
            elif result.kind in _FATAL or result.retry_after > _LONGEST_RETRY_AFTER:
                raise self._give_up(result)
            else:
                self._pacer.pause_until(time.monotonic() + result.retry_after)
            return result

    def _await_turn(self, request: Request) -> None:
        tokens = input_tokens(request) + self.judge.max_output_tokens if self.judge.tokens_per_minute else 0
        delay = 0.0
        while not self._stopped.wait(delay):
            if not (delay := self._pacer.wait_for(tokens, time.monotonic())):
                return
        raise UserError(self._why_stopped)

    def _call_unless_abandoned(self, request: Request, structured: bool) -> Reply | Fault:
        result: Future[Reply | Fault] = Future()

        def call() -> None:
            try:
                result.set_result(self._call(request, structured))
            except BaseException as error:
                result.set_exception(error)

        # No call of litellm can be cancelled, and only a daemon thread lets the process end in spite of it.
        Thread(target=call, daemon=True).start()
        either: list[Future[Any]] = [result, self._abandoned]
        wait(either, return_when=FIRST_COMPLETED)
        arrived = wait([result], _GRACE_SECONDS).done
        return result.result() if arrived else Fault("lost", "The run was interrupted.")

    def _call(self, request: Request, structured: bool) -> Reply | Fault:
        try:
            response = load_litellm().completion(
                messages=request.messages,
                response_format=response_format(request) if structured else None,
                **self._connection,
                **self._sampling,
            )
        except Exception as error:  # returned rather than raised, so that no traceback holds the server's words
            fault = fault_of(error)
            return Reply("", end="overflow") if fault.kind == "overflow" else fault
        reply = Completion.of(response).reply(self._tariff)
        return replace(reply, text="", end="overflow") if was_cut(request, reply.input_tokens) else reply

    def _give_up(self, fault: Fault) -> UserError:
        remedy = _REMEDIES[fault.kind].format(model=self.judge.model)
        self._why_stopped = f"{remedy}. Every reply so far is kept. The error was: {fault.message}"
        self.stop()
        return UserError(self._why_stopped)


def _billed(result: Reply | Fault) -> float | None:
    """What a request cost, or None if the server did not say."""
    if isinstance(result, Fault):
        return None if result.kind == "lost" else 0.0
    return result.cost_usd if result.input_tokens or result.end == "overflow" else None
