"""New text through all three kernels, and the package's import, each beside its floor."""

import compileall
import hashlib
import random
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from opentelemetry.sdk.trace import TracerProvider

import steadyspan
from harness import Row, data_folder, race, show
from processor import other_spans
from steadyspan import Settings
from steadyspan.kernels.stability import Meter, Monitor, Rules, Team
from steadyspan.kernels.text import digest

LATIN, CYRILLIC, HAN = "etaoinshrdlucmfwyp", "оеаинтсрвлкмдпуяыь", [chr(0x4E00 + n) for n in range(3000)]
_IMPORTS = """
import time
def seconds(name):
    started = time.process_time()
    __import__(name)
    return time.process_time() - started
print(seconds("opentelemetry.sdk.trace"), seconds("steadyspan"))
"""


def prose(size: int, seed: int, letters=LATIN) -> str:
    """About `size` bytes of text that no other seed gives."""
    rng = random.Random(seed)
    if letters is HAN:
        return "".join(rng.choices(HAN, k=size // 3))
    words = ["".join(rng.choices(letters, k=rng.randint(2, 9))) for _ in range(300)]
    text = " ".join(rng.choices(words, k=size // 4))
    return text.encode()[:size].decode(errors="ignore")


def text_rows(name: str, letters, size: int, count: int) -> Iterator[Row]:
    """Each turn is a reply of a sixth of `size` and a result of the rest. Python's calls are counted too."""
    turns = [
        [prose(size * part // 6, 2 * n + part, letters).encode() for part in (1, 5)] for n in range(count)
    ]
    kilobytes = sum(len(text) for turn in turns for text in turn) / 1000
    rules, task, arguments = Rules(Settings()), digest(prose(500, -1, letters)), digest("{}")

    def judge() -> None:
        agent = Monitor(None, rules, Team(Settings(), Meter()))
        for n, (reply, result) in enumerate(turns, 1):
            agent.turn(n, 500 * n, 50, 0, task if n == 1 else b"", digest(reply))
            agent.call(n, 1, 0, n, n, arguments, digest(result))

    ours, bare = race(judge, other_spans(TracerProvider(), 100), rounds=31)
    yield Row("three kernels", f"1 KB of {name}", "bare SDK span", ours / kilobytes, bare / 100)
    ours, plain = race(judge, lambda: [hashlib.blake2b(text).digest() for turn in turns for text in turn])
    yield Row("three kernels", f"1 KB of {name}", "BLAKE2b of it", ours / kilobytes, plain / kilobytes)


def rows(data: Path) -> Iterator[Row]:
    for name, letters in (("Latin", LATIN), ("Cyrillic", CYRILLIC), ("Chinese", HAN)):
        yield from text_rows(f"3 KB turns, {name}", letters, 3000, 200)
    yield from text_rows("1 MB turns, Latin", LATIN, 10**6, 2)
    compileall.compile_dir(Path(steadyspan.__file__).parent, quiet=1)  # As an installer does.
    imports = [subprocess.check_output([sys.executable, "-c", _IMPORTS]).split() for _ in range(9)]
    sdk, ours = (min(map(float, times)) for times in zip(*imports, strict=True))
    yield Row("import steadyspan", "after the SDK", "importing the SDK", ours, sdk)


if __name__ == "__main__":
    show(rows(data_folder()))
