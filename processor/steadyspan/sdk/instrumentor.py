"""Turns the span processor on under `opentelemetry-instrument`, with no change to the application."""

import logging
from typing import Any, Final

from opentelemetry import trace

from steadyspan.sdk.install import install
from steadyspan.settings import SettingsError

_logger: Final = logging.getLogger("steadyspan")


class Instrumentor:
    """The `opentelemetry_instrumentor` entry point. It patches nothing, so it needs no base class."""

    def instrument(
        self,
        *,
        tracer_provider: trace.TracerProvider | None = None,
        skip_dep_check: bool = False,
        raise_exception_on_conflict: bool = False,
        **keywords: Any,
    ) -> None:
        """Call `install` with these keywords.

        The loader passes the two flags, and calls twice if it has a configuration file. It runs before
        the application does, so a bad setting is logged and not raised.
        """
        try:
            install(tracer_provider, **keywords)
        except SettingsError as error:
            _logger.error("steadyspan is off: %s", error)
