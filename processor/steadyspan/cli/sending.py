"""The part of `steadyspan judge` that sends content away: the notice, the question, and the progress."""

import math
import os
import signal
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Final
from urllib.parse import urlsplit

import click

from steadyspan.analysis.figures import dollars, plural, short
from steadyspan.analysis.judge.answers import Reply
from steadyspan.analysis.judge.cache import Cache
from steadyspan.analysis.judge.job import Job
from steadyspan.analysis.judge.prompt import SECOND_PASS, Prompt, Request
from steadyspan.analysis.judge.spending import Spending
from steadyspan.analysis.terminal import printable
from steadyspan.settings import Settings

_OPENAI: Final = "https://api.openai.com/v1"
_MAX_DOLLARS, _MAX_TOKENS = 5.0, 1_000_000


class Sender:
    def __init__(
        self,
        prompt: Prompt,
        settings: Settings,
        content: bool,
        *,
        base_url: str | None,
        max_cost: float | None,
        max_tokens: int | None,
        concurrency: int,
        timeout: float,
        retries: int,
        cache: Path | None,
        yes: bool,
    ) -> None:
        try:
            from steadyspan.analysis.judge.client import Client
        except ModuleNotFoundError:
            raise click.ClickException("calling a model needs: pip install 'steadyspan[judge]'") from None
        # An empty value, as from an unset shell variable, must not send the content to OpenAI.
        endpoint = os.environ.get("OPENAI_BASE_URL", _OPENAI) if base_url is None else base_url
        endpoint = endpoint.strip().rstrip("/")
        self._place, key = _shown(endpoint), os.environ.get("OPENAI_API_KEY", "").strip()
        if endpoint == _OPENAI and not key:
            raise click.UsageError("Set OPENAI_API_KEY, or name another endpoint with --base-url.")
        if not (key.isascii() and key.isprintable()):
            raise click.UsageError("OPENAI_API_KEY has a character that no key has: copy it again.")
        if math.isnan(timeout + (max_cost or 0)):
            raise click.UsageError("--max-cost or --timeout is not a number.")
        spending = Spending(settings, prompt.model, endpoint)
        if spending.is_priced:
            spending.max_dollars = max_cost or _MAX_DOLLARS
        elif max_cost:
            raise click.UsageError(
                "The model has no known price, so --max-cost could not hold. "
                "Use --max-tokens, or give its price under [prices] in --config."
            )
        spending.max_tokens = max_tokens or (math.inf if spending.is_priced else _MAX_TOKENS)
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self._cache = Cache(cache or home / "steadyspan" / "judge", endpoint)
        self._client = Client(endpoint, key or "none", spending, concurrency, timeout, retries)
        self._prompt, self._spending, self._content, self._is_agreed = prompt, spending, content, yes
        self._key = key

    def run(self, job: Job, second_pass: bool) -> str | None:
        """Fill in the job's replies. Returns why it could not finish, if so."""
        due = self._uncached(job, job.first_pass(self._prompt))
        asked_again = {request.id for request in due} if second_pass else set()
        # Second requests that follow from cached answers are known now. The others count at the limit.
        second = self._uncached(job, job.second_pass(self._prompt)) if second_pass else []
        later = [self._prompt.request_tokens for case in job.long_cases() if case.id in asked_again]
        if job.replies:
            click.echo(f"Found {plural(len(job.replies), 'answer')} in {self._cache.folder}.", err=True)
        if not (due or second):
            return None
        runs = len({request.id.removesuffix(SECOND_PASS) for request in (*due, *second)})
        self._ask_leave(runs, [request.tokens for request in (*due, *second)] + later)
        self._cache.prepare()
        with self._finishing_on_interrupt():
            answered = self._send(job, due)
            if second_pass and not self._client.stopped:
                answered += self._send(job, self._uncached(job, job.second_pass(self._prompt)))
        cost = f", {dollars(self._spending.dollars)}" if self._spending.is_priced else ""
        click.echo(f"Spent at most {self._spending.tokens:,} tokens{cost}.", err=True)
        if complaint := self._client.complaint:
            complaint = complaint.replace(self._key, "<key>") if self._key else complaint
            said = f"The server's last error: {printable(complaint[:500])}"
            click.echo(said if self._content else "--content shows the server's last error.", err=True)
        if self._client.stopped:
            return f"stopped early, as {self._client.stopped}. Answers so far are cached."
        return None if answered else f"no request to {self._place} was answered."

    @contextmanager
    def _finishing_on_interrupt(self) -> Iterator[None]:
        """Requests under way are paid for, so the first Ctrl-C waits for their answers."""

        def on_interrupt(*_: object) -> None:
            signal.signal(signal.SIGINT, before)
            self._client.stop("it was interrupted")
            # Not through sys.stderr, which the progress bar may be in the middle of writing to.
            os.write(2, b"\nWaiting for the requests under way. Ctrl-C again gives them up.\n")

        before = signal.getsignal(signal.SIGINT)
        if before != signal.SIG_IGN:
            signal.signal(signal.SIGINT, on_interrupt)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, before)

    def _uncached(self, job: Job, requests: Iterable[Request]) -> list[Request]:
        """The others' replies go to the job."""
        due = []
        for request in requests:
            if reply := self._cache.get(request):
                job.replies[request.id] = reply
            else:
                due.append(request)
        return due

    def _ask_leave(self, runs: int, request_tokens: Sequence[int]) -> None:
        spending, caps = self._spending, []
        if spending.is_priced:
            caps.append(dollars(spending.max_dollars))
        if spending.max_tokens < math.inf:
            caps.append(f"{spending.max_tokens:,} tokens")
        likely = dollars(spending.likely_dollars(request_tokens))
        cost = f"likely {likely}, and more if it reasons at length" if spending.is_priced else "unknown"
        key = "It also sends the key in OPENAI_API_KEY.\n" if self._key else ""
        click.echo(
            f"This sends prompts, replies, tool calls and results of {plural(runs, 'run')} "
            f"to {self._place}.\n{key}"
            f"{plural(len(request_tokens), 'request')} for {printable(self._prompt.model)}, "
            f"of about {short(sum(request_tokens))} tokens in all.\n"
            f"Cost: {cost}. Cap: {' and '.join(caps)}.",
            err=True,
        )
        with suppress(click.Abort):
            if self._is_agreed or click.confirm("Send?", err=True):
                return
        raise click.ClickException("nothing was sent. To send without being asked, give --yes.")

    def _send(self, job: Job, requests: Sequence[Request]) -> int:
        """Returns how many the model answered."""
        outcomes = []

        def on_reply(request: Request, reply: Reply, is_models: bool) -> None:
            if is_models:
                self._cache.put(request, reply)
            job.replies[request.id] = reply
            outcomes.append(is_models)
            job.inputs.on_progress("Asking", len(outcomes) / len(requests))

        if requests:
            job.inputs.on_progress("Asking", 0)
            self._client.send(requests, on_reply)
        return sum(outcomes)


def _shown(endpoint: str) -> str:
    """Without a password or a query."""
    try:
        parts = urlsplit(endpoint)
        if (
            parts.scheme in ("http", "https")
            and parts.hostname
            and parts.port != 0
            and endpoint.isprintable()
        ):
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    except ValueError:
        pass
    raise click.UsageError("The endpoint must be a URL, such as http://localhost:8080/v1.")
