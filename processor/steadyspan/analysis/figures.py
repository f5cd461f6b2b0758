"""Numbers, times and documents as people read them."""

from datetime import UTC, datetime

import msgspec


def short(count: float) -> str:
    """Such as 950, 12.3K or 1.2M."""
    for scale, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "K")):
        if count >= scale * 0.9995:
            return f"{count / scale:.3g}{suffix}"
    return f"{count:.0f}"


def share(part: float, whole: float) -> str:
    if not whole:
        return "-"
    return "<0.1%" if 0 < part < whole / 1000 else f"{part / whole:.1%}"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "-"
    return "<$0.01" if 0 < amount < 0.01 else f"${amount:,.2f}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def moment(seconds: int | None) -> datetime | None:
    """Steps without a time lie in the first second of 1970, which is no date to show."""
    return datetime.fromtimestamp(seconds, UTC) if seconds else None


def indented_json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value)).decode()
