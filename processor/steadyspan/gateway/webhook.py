"""Posts alarms to a Slack webhook, or to anything that takes the same JSON."""

import asyncio
import re
import time
from contextlib import suppress
from html import escape
from typing import Any, Final

import aiohttp
from yarl import URL

from steadyspan.gateway.alarms import Alarm
from steadyspan.gateway.exporter import retry_seconds
from steadyspan.gateway.log import logger, warn

BURST: Final = 10  # Alarms at once, which is also the most that wait to be posted.
REFILL_SECONDS: Final = 10  # After those, one in this time.
_TIMEOUT_SECONDS: Final = 10
_TRIES: Final = 3
_MAX_DELAY_SECONDS: Final = 60
_CLOSING_SECONDS: Final = 3
_MAX_LINE: Final = 600
_MAX_TEXT: Final = 3000  # Slack's limit for a section.
# Chat programs make a mention of @name, and a link of an address. A space of no width prevents both.
_WOULD_LINK = re.compile(r"(?<=@)|(?<=:)(?=//)")


class Webhook:
    """Make it and close it on one event loop. `post` is for one thread at a time, and never waits."""

    def __init__(self, url: URL) -> None:
        self.left_out = 0
        self._url, self._loop = url, asyncio.get_running_loop()
        self._queue = asyncio.Queue[Alarm](BURST)
        self._untold = 0  # Those left out that no message has mentioned.
        self._allowance, self._refilled = float(BURST), time.monotonic()
        self._session = aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(total=_TIMEOUT_SECONDS), cookie_jar=aiohttp.DummyCookieJar()
        )
        self._task = asyncio.create_task(self._work())

    def post(self, alarm: Alarm) -> None:
        self._loop.call_soon_threadsafe(self._admit, alarm)

    async def close(self) -> None:
        """Give the alarms that wait a moment to leave."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSING_SECONDS):
                await asyncio.sleep(0)  # The last alarms have yet to be admitted.
                await self._queue.join()
                self._task.cancel()
                await self._deliver(None)
        self._task.cancel()
        await asyncio.wait([self._task])
        await self._session.close()
        if lost := self._untold + self._queue.qsize():
            logger.warning("the webhook was not told of %d alarm(s)", lost)

    def _admit(self, alarm: Alarm) -> None:
        now = time.monotonic()
        self._allowance = min(BURST, self._allowance + (now - self._refilled) / REFILL_SECONDS)
        self._refilled = now
        if self._allowance >= 1 and not self._queue.full():
            self._allowance -= 1
            self._queue.put_nowait(alarm)
        else:
            self._leave_out()

    def _leave_out(self) -> None:
        self.left_out += 1
        self._untold += 1

    async def _work(self) -> None:
        while True:
            try:
                async with asyncio.timeout(REFILL_SECONDS):
                    alarm = await self._queue.get()
            except TimeoutError:
                await self._deliver(None)
            else:
                await self._deliver(alarm)
                self._queue.task_done()

    async def _deliver(self, alarm: Alarm | None) -> None:
        """Without an alarm, say only how many were left out, if any were."""
        told, is_taken = self._untold, False
        try:
            is_taken = bool(alarm or told) and await self._send(message(alarm, told))
        finally:
            if is_taken:
                self._untold -= told
            elif alarm:
                self._leave_out()

    async def _send(self, body: dict[str, Any]) -> bool:
        """It tries again only if the message cannot have been shown. Errors' own words may hold the URL."""
        for tries_left in reversed(range(_TRIES)):
            delay: float | None = None
            try:
                async with self._session.post(self._url, json=body, allow_redirects=False) as response:
                    if 200 <= response.status < 300:
                        return True
                    problem, may_retry = f"HTTP {response.status}", response.status in (429, 503)
                    delay = retry_seconds(response.headers.get("Retry-After", ""))
            except Exception as error:
                problem, may_retry = type(error).__name__, isinstance(error, aiohttp.ClientConnectorError)
            if not (may_retry and tries_left):
                break
            await asyncio.sleep(min(1 if delay is None else delay, _MAX_DELAY_SECONDS))
        warn("webhook", "could not post to the webhook: %s", problem)
        return False


def message(alarm: Alarm | None, left_out: int) -> dict[str, Any]:
    """Slack shows the block, in which nothing is markup. Notifications and other programs use `text`."""
    lines = []
    if alarm:
        verdict = alarm.verdict
        who = f"Agent {alarm.agent}" if alarm.agent else "An agent"
        where = f" in {alarm.service}" if alarm.service else ""
        tokens = verdict.input_tokens + verdict.output_tokens
        lines += [
            f"{who}{where} is unstable: {verdict.pattern}",
            f"Trace {alarm.trace_id:032x}: {verdict.turns:,} turns and {tokens:,} tokens so far",
        ]
        if verdict.evidence:
            lines += [f"Evidence: {verdict.evidence}", f"Suggestion: {verdict.suggestion}"]
    if left_out:
        note = f"Left out since the last message: {left_out:,} more alarm(s), too many or not delivered"
        lines.insert(2, note)
    text = "\n".join(map(_plain, lines))[:_MAX_TEXT]
    block = {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}}
    return {"text": text, "blocks": [block], "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}


def _plain(line: str) -> str:
    """Names come from spans, and must not add a line, a link or a mention."""
    printable = "".join(one if one.isprintable() else " " for one in line[:_MAX_LINE])
    return escape(_WOULD_LINK.sub("\u200b", printable), quote=False)
