"""Asks a model which step decided a failure. Only `steadyspan judge` calls one."""
