"""Reads what tracing backends export. Each has a file here, and `export.py` has what they share.

An id that fits in OTLP's keeps its value, and any other is hashed. A time without a zone is in UTC, and a
span that has not ended ends with its last child.
"""

from steadyspan.inputs.exports import console, jaeger, langfuse, langsmith, mlflow, parquet, phoenix, zipkin
from steadyspan.inputs.format import Format

# Those that store any JSON as it is come first, as their records may hold another's keys.
_EXPORTS = (langsmith.EXPORT, langfuse.EXPORT, mlflow.EXPORT, phoenix.EXPORT, jaeger.EXPORT, zipkin.EXPORT)

FORMATS: tuple[Format, ...] = (
    *console.FORMATS,
    *(Format(export.name, export.recognises, export.read) for export in _EXPORTS),
    *(parquet.format_for(export) for export in _EXPORTS if export.column),
)
