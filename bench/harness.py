"""Times two things side by side, so that their ratio holds on any machine."""

import gc
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple


class Row(NamedTuple):
    """One line of the table. Both times are CPU seconds for the same unit of work."""

    interface: str
    input: str
    beside: str  # The peer or the floor.
    ours: float
    theirs: float


def race(
    ours: Callable[[], object], theirs: Callable[[], object], *, units: int = 1, rounds: int = 15
) -> tuple[float, float]:
    """CPU seconds a unit for each side. They take turns, and the round with the median ratio is reported."""

    def seconds(work: Callable[[], object]) -> float:
        started = time.process_time()
        work()
        return (time.process_time() - started) / units

    ours(), theirs()
    gc.collect()
    gc.freeze()  # Or both sides would pay for sweeps of the benchmark's own data, which narrows their ratio.
    pairs = [(seconds(ours), seconds(theirs)) for _ in range(rounds)]
    middle = statistics.median_low(mine / other for mine, other in pairs)
    return next(pair for pair in pairs if pair[0] / pair[1] == middle)


def data_folder() -> Path:
    """The folder of recorded runs named on the command line."""
    return Path(sys.argv[1] if len(sys.argv) > 1 else "../shared/data")


def show(rows: Iterable[Row]) -> None:
    """Print a Markdown table."""
    print("| Interface | Input | Beside | Ours | Theirs | Ours / theirs |\n|---|---|---|--:|--:|--:|")
    for row in rows:
        times = f"{_time(row.ours)} | {_time(row.theirs)} | {row.ours / row.theirs:.3g}"
        print(f"| {row.interface} | {row.input} | {row.beside} | {times} |", flush=True)


def _time(seconds: float) -> str:
    for scale, unit in ((1, "s"), (1e-3, "ms")):
        if seconds >= scale:
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"
