"""Says what a span or a message means: raw spans in, steps out."""
