"""Sends requests to an OpenAI-compatible endpoint. Nothing else in steadyspan calls a model."""

import asyncio
import random
from asyncio import sleep
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Final
from urllib.parse import parse_qsl

import openai

from steadyspan.analysis.judge.answers import Reply, reply_of
from steadyspan.analysis.judge.prompt import Request
from steadyspan.analysis.judge.spending import CapReached, Charge, Spending
from steadyspan.runs.report import Usage

_LONGEST_WAIT_SECONDS: Final = 60
_FAILURES_IN_A_ROW: Final = 8  # After these, the fault is hardly that of single requests.
_MAY_BE_BILLED: Final = (408, 502, 504, 524)  # A proxy can give up on work that goes on.
_THIS_MACHINE: Final = ("all://localhost", "all://127.0.0.1", "all://0.0.0.0", "all://[::1]")
_HOPELESS: Final = {
    401: "the server wants another key in OPENAI_API_KEY",
    402: "the account has run out of credit",
    404: "the server knows no such model or path: check --model and --base-url",
}


class _Failed(Exception):
    def __init__(self, problem: str, *, may_pass: bool = False, wait_seconds: float | None = None) -> None:
        self.problem, self.may_pass, self.wait_seconds = problem, may_pass, wait_seconds


@dataclass
class Client:
    """It makes its own retries, as each must count against the cap: one that timed out may be billed."""

    endpoint: str
    key: str
    spending: Spending
    concurrency: int
    timeout_seconds: float
    retries: int
    stopped: str | None = None  # Why it sends no more.
    complaint: str | None = None  # The server's last error message, which may quote a request.
    _failures: int = 0

    def send(self, requests: Sequence[Request], on_reply: Callable[[Request, Reply, bool], None]) -> None:
        """`on_reply` hears of every request, and whether its reply came from the model."""
        asyncio.run(self._send(iter(requests), on_reply))

    async def _send(self, queue: Iterator[Request], on_reply: Callable[[Request, Reply, bool], None]) -> None:
        # A redirect, or a proxy before a local model, would send content where the user has not agreed to.
        http = openai.DefaultAsyncHttpxClient(follow_redirects=False, mounts=dict.fromkeys(_THIS_MACHINE))
        url, _, query = self.endpoint.partition("?")  # The client would put its path after a query.
        api = openai.AsyncOpenAI(
            base_url=url,
            default_query=dict(parse_qsl(query)),
            api_key=self.key,
            max_retries=0,
            http_client=http,
        )

        async def work() -> None:
            for request in queue:
                try:
                    reply = await self._ask(api, request)
                except _Failed as failure:
                    self._failures += 1
                    if self._failures >= _FAILURES_IN_A_ROW:
                        self.stop(f"{self._failures} requests in a row failed")
                    on_reply(request, Reply(problem=failure.problem), False)
                else:
                    self._failures = 0
                    on_reply(request, reply, True)

        async with api:
            await asyncio.gather(*(work() for _ in range(self.concurrency)))

    def stop(self, why: str | None) -> None:
        """Begin no more attempts. Those under way go on."""
        self.stopped = self.stopped or why

    async def _ask(self, api: openai.AsyncOpenAI, request: Request) -> Reply:
        failure = _Failed("it was not sent")
        for attempt in range(self.retries + 1):
            if attempt:
                backoff = 2**attempt * random.uniform(0.25, 0.5)
                wait = backoff if failure.wait_seconds is None else failure.wait_seconds
                await sleep(min(wait, _LONGEST_WAIT_SECONDS))
            try:
                async with self.spending.attempt(request) as charge:
                    if not self.stopped:
                        return await self._attempt(api, request, charge)
                    charge.usage = Usage()
            except CapReached:
                self.stop("the next request could pass the spending cap")
            except _Failed as latest:
                failure = latest
            if self.stopped or not failure.may_pass:
                break
        raise failure

    async def _attempt(self, api: openai.AsyncOpenAI, request: Request, charge: Charge) -> Reply:
        """Lowers the charge to what the attempt cost, if that is known."""
        try:
            async with asyncio.timeout(self.timeout_seconds):
                response = await api.chat.completions.with_raw_response.create(**request.body, timeout=None)
        except TimeoutError:
            raise _Failed("the request timed out", may_pass=True) from None
        except openai.APIStatusError as error:
            charge.usage = charge.usage if error.status_code in _MAY_BE_BILLED else Usage()
            raise self._failure(error) from None
        except openai.APIConnectionError as error:
            # By name, as releases of the client differ in their HTTP library.
            charge.usage = Usage() if type(error.__cause__).__name__ == "ConnectError" else charge.usage
            raise _Failed("the connection failed", may_pass=True) from None
        if (reply := reply_of(response.content)) is None:
            raise _Failed("the response was not a chat completion")
        if reply.input_tokens and reply.output_tokens:
            charge.usage = Usage(1, reply.input_tokens, reply.output_tokens)
        return reply

    def _failure(self, error: openai.APIStatusError) -> _Failed:
        status, wait = error.status_code, None
        self.complaint = str(
            error.body.get("message", "") if isinstance(error.body, dict) else error.body or ""
        )
        self.stop(_HOPELESS.get(402 if error.code == "insufficient_quota" else status))
        with suppress(ValueError):
            wait = max(0.0, float(error.response.headers.get("retry-after", "")))
        may_pass = status in (408, 409, 429) or status >= 500
        return _Failed(f"the server answered with status {status}", may_pass=may_pass, wait_seconds=wait)
