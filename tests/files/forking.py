"""Runs commands that fork at the least input. It is a program, as a process with threads does not fork.

Each line of its input is a JSON object of the arguments of `run`, and each line of its output is a result.
"""

import json
import os
import signal
import sys
import tempfile
import threading
import time
from contextlib import suppress

from steadyspan import analyze
from steadyspan.analysis import load
from steadyspan.cli import main
from steadyspan.inputs import files, folders, shares, workers


def run(arguments, cores=3, is_eager=True, trouble=None):
    """In a process group of its own. `left` says whether any of that outlived the command."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        forks, counter = os.pipe()
        if not (pid := os.fork()):
            os.setsid()
            os.dup2(out.fileno(), 1), os.dup2(err.fileno(), 2)
            os.environ["PYTHON_CPU_COUNT"] = str(cores or "")
            os.register_at_fork(after_in_parent=lambda: os.write(counter, b"."))
            command(arguments, is_eager, trouble)
        os.close(counter)
        status, left = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), False
        with suppress(ProcessLookupError):
            left = os.killpg(pid, 0) is None
        with os.fdopen(forks) as pipe:  # It ends when the last worker has.
            count = len(pipe.read())
        out.seek(0), err.seek(0)
        return {"status": status, "out": out.read(), "err": err.read(), "forks": count, "left": left}


def command(arguments, is_eager, trouble):
    if is_eager:
        shares.WORKER_BYTES = shares._LEAST_BYTES = load._TASK_BYTES = load._TASKS_A_WORKER = 1
        folders._FILES_A_TASK = folders._FILES_A_WORKER = files._BUNDLES_A_TASK = 1
        workers._MAX_WAITING_BYTES, workers._SENDING_SECONDS = 500, 0
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if trouble in SETUPS:
        SETUPS[trouble]()
    elif trouble:
        judge, parent = load.replay, os.getpid()
        load.replay = lambda *arguments: (TROUBLES[trouble](parent), judge(*arguments))[1]
    try:
        print(analyze(arguments[1])) if arguments[0] == "analyze" else main(arguments)
        status = 0
    except SystemExit as stop:
        status = stop.code
    except Exception as error:
        status = print(repr(error), *error.__notes__, file=sys.stderr) or 70
    sys.stdout.flush()
    os._exit(status)


def refuse_to_fork():
    raise BlockingIOError


def interrupted(call):
    return lambda *arguments: (signal.raise_signal(signal.SIGINT), call(*arguments))[1]


SETUPS = {
    "a thread": lambda: threading.Thread(target=time.sleep, args=[60], daemon=True).start(),
    "one core": lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]),
    "Ctrl-C while ending": lambda: setattr(os, "waitpid", interrupted(os.waitpid)),
    "no processes": lambda: setattr(os, "fork", refuse_to_fork),
}
TROUBLES = {  # What happens as a worker begins to judge.
    "Ctrl-C": lambda parent: (os.killpg(parent, signal.SIGINT), time.sleep(60)),
    "SIGTERM": lambda parent: (os.kill(parent, signal.SIGTERM), time.sleep(60)),
    "parent killed": lambda parent: os.kill(parent, signal.SIGKILL),
    "worker killed": lambda parent: os.kill(os.getpid(), signal.SIGKILL),
    "a bug": lambda parent: 1 / 0,
}

if __name__ == "__main__":
    analyze(sys.argv[1])  # Everything is loaded once.
    for line in sys.stdin:
        print(json.dumps(run(**json.loads(line))), flush=True)
