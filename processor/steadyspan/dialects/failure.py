"""Whether a span says that its work failed."""

_NO = frozenset({"", "0", "false", "no"})


def has_failed(is_error: bool, flag: object) -> bool:
    """`is_error`: its status is ERROR. `flag`: the value of the user's `failure_attribute`, or None."""
    return is_error or (flag.strip().lower() not in _NO if isinstance(flag, str) else bool(flag))
