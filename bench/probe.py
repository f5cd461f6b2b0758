"""Measures a whole command and its workers. As a program, it runs the command and prints the figures."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    """Of a whole command, start-up included."""

    wall: float
    cpu: float
    serial: float  # The command's own CPU time, and that of the busiest of each set of workers.
    megabytes: float  # The command's peak.
    worker_megabytes: float  # The largest worker's, which counts the pages that it shares with the command.


def cost(*arguments: str | Path, cores: int = 1) -> Cost:
    def pin() -> None:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])

    started = time.monotonic()
    done = subprocess.run(
        [sys.executable, __file__, *arguments], capture_output=True, check=True, preexec_fn=pin
    )
    return Cost(time.monotonic() - started, *json.loads(done.stderr.splitlines()[-1]))


def _run() -> None:
    from steadyspan.cli import main

    pools: list[list[float]] = []  # The CPU time of each worker.
    running, worker_kib = set[int](), [0]
    plain_fork = os.fork

    def fork() -> int:
        if not running:
            pools.append([])
        running.add(pid := plain_fork())
        return pid

    def waitpid(pid: int, options: int) -> tuple[int, int]:
        _, status, usage = os.wait4(pid, options)
        running.discard(pid)
        pools[-1].append(usage.ru_utime + usage.ru_stime)
        worker_kib.append(usage.ru_maxrss)
        return pid, status

    os.fork, os.waitpid = fork, waitpid
    main(sys.argv[1:], standalone_mode=False)
    own = time.process_time()
    # A program inherits its parent's peak in getrusage, so this one reads its own from /proc.
    own_kib = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    seconds = own + sum(map(sum, pools)), own + sum(map(max, pools))
    print(json.dumps([*seconds, own_kib * 1024 / 1e6, max(worker_kib) * 1024 / 1e6]), file=sys.stderr)


if __name__ == "__main__":
    _run()
