"""Starts the gateway's parts, keeps its timers, and stops them in an order that loses nothing."""

import asyncio
import gc
import os
import signal
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from yarl import URL

from steadyspan.gateway import state
from steadyspan.gateway.annotator import Annotator
from steadyspan.gateway.exporter import Exporter
from steadyspan.gateway.log import logger, warn
from steadyspan.gateway.protocol import SIGNALS, TRACES, Signal
from steadyspan.gateway.receivers import Tls, listen_grpc, listen_http
from steadyspan.gateway.recording import Recording
from steadyspan.gateway.relay import Relay
from steadyspan.gateway.target import TIMEOUT_SECONDS, Export, Target, is_local, seconds_in, target_for
from steadyspan.gateway.telemetry import Telemetry
from steadyspan.gateway.webhook import Webhook
from steadyspan.gateway.workers import annotating
from steadyspan.settings import Settings, SettingsError

_TICK_SECONDS = 0.25
_EXPIRIES_AT_ONCE = 500  # So that requests are not kept waiting.
_PATIENCE_SECONDS = 10  # The longest that a shutdown waits for a backend that takes no log records.
_ALLOCATIONS_PER_COLLECTION = 20_000  # At Python's default, every request would start a garbage collection.
_REUSED_BYTES = 16 << 20


@dataclass(frozen=True)
class Options:
    grpc: tuple[str, int] | None
    http: tuple[str, int] | None
    export: Export
    tls: Tls | None
    token: str | None
    state_file: Path | None
    max_request_bytes: int
    max_memory_bytes: int
    forwarded_headers: tuple[str, ...]
    output: Path | None
    webhook: URL | None


def serve(settings: Settings, options: Options) -> None:
    """Run until SIGTERM or SIGINT. Raises SettingsError or OSError if it cannot start."""
    skip = partial(_is_for_senders, options)
    targets = {kind: target for kind in SIGNALS if (target := target_for(kind, options.export, skip))}
    if TRACES not in targets and not options.output:
        raise SettingsError(
            "say where spans go, with --output FILE, --export URL or OTEL_EXPORTER_OTLP_ENDPOINT"
        )
    if options.output and options.state_file and options.output.resolve() == options.state_file.resolve():
        raise SettingsError("--output and --state-file must be two files")
    asyncio.run(_run(settings, options, targets))


async def _run(settings: Settings, options: Options, targets: dict[Signal, Target]) -> None:
    stop = asyncio.Event()
    for number in signal.SIGTERM, signal.SIGINT:
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    variable = "OTEL_METRIC_EXPORT_INTERVAL"
    metrics_seconds = seconds_in(variable, os.environ.get(variable, "").strip() or "60s")
    if not metrics_seconds:
        raise SettingsError(f"{variable} must be above 0")
    timeout_seconds = targets[TRACES].timeout_seconds if TRACES in targets else TIMEOUT_SECONDS

    async with AsyncExitStack() as stack:
        exporter = Exporter(targets, Recording(options.output) if options.output else None)
        stack.push_async_callback(exporter.close)
        telemetry = Telemetry(settings, exporter)
        stack.callback(telemetry.close)
        if webhook := Webhook(options.webhook) if options.webhook else None:
            stack.push_async_callback(webhook.close)
        annotator = Annotator(
            settings,
            telemetry.runs.record,
            telemetry.log_expiry,
            options.max_memory_bytes,
            on_alarm=webhook.post if webhook else None,
            on_worse=telemetry.add_verdict_span,
        )
        relay = Relay(
            annotator, exporter, options.max_request_bytes, options.token, options.forwarded_headers
        )
        telemetry.watch(relay, annotator, webhook)
        if options.state_file:
            state.restore(options.state_file, annotator)
        listening = await _listen(stack, options, relay)
        if options.state_file:
            # If it stayed, a restart after a crash would load it again and count its runs twice.
            options.state_file.unlink(missing_ok=True)
        _tune_memory()
        writing = f"; writing to {options.output}" if options.output else ""
        exporting = f"; exporting to {targets[TRACES].url.origin()}" if TRACES in targets else ""
        posting = "; posting alarms to the webhook" if webhook else ""
        logger.info("listening for %s%s%s%s", listening, writing, exporting, posting)

        async def expire() -> None:
            while (
                not telemetry.is_backed_up and await annotating.run(annotator.expire, _EXPIRIES_AT_ONCE) > 0
            ):
                pass

        timers = asyncio.gather(
            _every(_TICK_SECONDS, expire),
            # If a stop cut an export off, the backend might get its records twice.
            _every(_TICK_SECONDS, lambda: asyncio.shield(telemetry.send_records())),
            _every(metrics_seconds, telemetry.send_metrics),
        )
        await stop.wait()
        relay.draining = True
        logger.info("draining %d request(s)", relay.requests_in_flight)
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_seconds + 1):
                while relay.requests_in_flight:
                    await asyncio.sleep(0.01)
        timers.cancel()
        with suppress(asyncio.CancelledError):
            await timers
        await _finish(options.state_file, annotator, telemetry, min(timeout_seconds, _PATIENCE_SECONDS))
    logger.info("stopped")


def _tune_memory() -> None:
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    # Once glibc has freed a block of this size, it keeps smaller ones for the next request. Otherwise it
    # gives them back to the kernel, which takes longer to hand out fresh pages than we take to fill them.
    bytes(_REUSED_BYTES)


async def _listen(stack: AsyncExitStack, options: Options, relay: Relay) -> str:
    """Open the ports. Nothing is accepted until all are, so a start that fails has changed nothing."""
    relay.draining, places = True, []
    if options.grpc:
        server, port = await listen_grpc(relay, *options.grpc, options.tls)
        stack.push_async_callback(server.stop, 1)
        places.append(f"gRPC on {options.grpc[0]}:{port}")
    if options.http:
        runner, port = await listen_http(relay, *options.http, options.tls)
        stack.push_async_callback(runner.cleanup)
        places.append(f"HTTP on {options.http[0]}:{port}")
    relay.draining = False
    return " and ".join(places)


async def _finish(
    path: Path | None, annotator: Annotator, telemetry: Telemetry, patience_seconds: float
) -> None:
    """Save the runs in flight or, with nowhere to save them, report them as they stand.

    There is no deadline: it goes on for as long as the backend keeps taking records.
    """
    saved, is_taking, dropped = False, True, telemetry.dropped
    try:
        if path:
            await annotating.run(state.save, path, annotator)
            saved = True
    finally:
        if not saved and annotator.open:
            logger.info("reporting %d trace(s) in flight as expired", len(annotator.open))
        while not saved and await annotating.run(annotator.expire, _EXPIRIES_AT_ONCE, 0) > 0:
            if is_taking and telemetry.is_backed_up:
                is_taking = await telemetry.send_records(patience_seconds)
        if not (is_taking and await telemetry.send_records(patience_seconds)):
            telemetry.give_up()
        if lost := telemetry.dropped - dropped:
            logger.warning("%d record(s) with verdicts are lost: the backend did not take them", lost)
        telemetry.runs.flush()
        await telemetry.send_metrics()


async def _every(seconds: float, work: Callable[[], Awaitable[object]]) -> None:
    while True:
        await asyncio.sleep(seconds)
        try:
            await work()
        except Exception as error:
            warn("timer", "a periodic task failed", failure=error)


def _is_for_senders(options: Options, url: URL) -> bool:
    """Applications and the gateway read the same variables, so the gateway is easily pointed at itself.

    That is an error, unless the URL is a variable's and there is a file to write.
    """
    for host, port in filter(None, (options.grpc, options.http)):
        hosts = {url.host or "", host}
        are_apart = all(one.startswith("127.") for one in hosts)  # As 127.0.0.1 and 127.0.0.2 are.
        same_host = len(hosts) == 1 or (all(map(is_local, hosts)) and not are_apart)
        if same_host and port == url.port:
            if options.output and not options.export.url:
                return True
            raise SettingsError(f"the export URL {url.origin()} is steadyspan's own address")
    return False
