"""Reads the session files of coding agents, and other records of a conversation that hold no spans."""

from steadyspan.inputs.format import Format

FORMATS: tuple[Format, ...] = ()
