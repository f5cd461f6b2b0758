"""The OTLP gateway that `steadyspan serve` runs."""
