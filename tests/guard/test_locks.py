"""A guard's lock never makes the application hang."""

import multiprocessing
import signal
import subprocess
import sys
from contextlib import suppress
from threading import Event, Thread

import pytest

from guard.agents import fail, quiet
from steadyspan import Guard


def usable_from_another_thread(guard):
    returned = Event()
    Thread(target=lambda: (guard.nudge(), returned.set()), daemon=True).start()
    return returned.wait(10)


def test_listeners_may_wait_for_a_thread_that_uses_the_guard():
    usable = []

    def listener(verdict):
        usable.append(usable_from_another_thread(guard))

    guard = Guard(on_trip=listener, on_warning=listener)
    fail(guard, 10)
    assert usable == [True, True]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_can_use_a_guard_that_another_thread_was_in():
    guard, inside, forked = quiet(), Event(), Event()

    class SlowError(Exception):
        def __str__(self):
            inside.set()
            return str(forked.wait())

    Thread(target=lambda: guard.record_turn(error=SlowError())).start()
    inside.wait()
    child = multiprocessing.get_context("fork").Process(target=fail, args=(guard,), daemon=True)
    child.start()
    forked.set()
    child.join(10)
    assert child.exitcode == 0


def test_an_exception_from_a_signal_handler_gets_out_and_frees_the_lock():
    def time_out(*_):
        raise TimeoutError

    guard, before = quiet(), signal.signal(signal.SIGALRM, time_out)
    try:
        for attempt in range(2000):
            with suppress(TimeoutError):
                signal.setitimer(signal.ITIMER_REAL, (20 + attempt % 200) / 1e6)
                for _ in range(100_000):
                    fail(guard)
                pytest.fail("the exception was swallowed")
            assert guard.nudge() or guard.state == "stable"
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert usable_from_another_thread(guard)


def test_no_step_imports_a_module_whose_lock_a_forked_child_would_wait_for():
    program = """
import sys
from steadyspan import Guard
guard, before = Guard(cost_budget=5, on_trip=id), set(sys.modules)
for _ in range(10):
    guard.record_turn(1000, 50, "Again.", model="gpt-4o", provider="openai")
    guard.record_tool("run_sql", {"query": "SELECT 1"}, error=True)
print(*set(sys.modules) - before)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == []
