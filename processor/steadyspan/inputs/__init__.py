"""Says what a file or a request holds: bytes in, raw spans out."""
