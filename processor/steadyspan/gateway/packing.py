"""The kinds of compression that state files come in."""

from steadyspan.inputs.files import encoding_of, unpack

__all__ = ["encoding_of", "unpack"]
