"""Plays a row of a pattern's table through a guard. A row is words, and each word is a step of the agent."""

import pytest

from cases.writing import Page, Writer
from steadyspan import Guard

TRACEBACK = 'Traceback (most recent call last):\n  File "totals.py", line 4, in total\n{}'


class Agent:
    """Each method is a word that a row can use."""

    def __init__(self, **settings):
        self.guard, self.write = Guard(on_trip=lambda verdict: None, **settings), Writer()
        self.context, self.now = 1000, 1000.0
        self.text, self.code, self.page = self.write.prose(8), self.write.words(30), Page(self.write)
        self.guard.record_user(self.write.language.task)

    def turn(self, text=None, adds=100, **keywords):
        self.context, self.now = self.context + adds, self.now + 1
        self.guard.record_turn(self.context, 50, text, at=self.now, **keywords)

    def call(self, *call, **keywords):
        self.turn()
        self.guard.record_tool(*call, at=self.now, **keywords)

    def read(self):
        self.call("read_file", {"path": self.write.name()}, self.write.prose(8))

    def reread(self):
        self.call("read_file", {"path": "notes"}, self.text)

    def edit(self):
        self.call("edit_file", {"path": "totals.py", "new": self.write.words(30)}, "Done.")

    def rewrite(self):
        self.call("edit_file", {"old": self.code, "new": f"{self.code} {self.write.name()}"}, "Done.")

    def test(self):
        self.call("bash", {"command": "python totals.py"}, error=TRACEBACK.format("KeyError: 'net'"))

    def test_anew(self):
        error = TRACEBACK.format(f"KeyError: '{self.write.name()}'")
        self.call("bash", {"command": "python totals.py"}, error=error)

    def build(self):
        self.call("bash", {"command": "javac A.java"}, "bash: javac: command not found")

    def script(self):
        self.call("bash", {"command": "python show.py"}, self.text)

    def passes(self):
        self.call("bash", {"command": "make check"}, f"{self.text}\n48 passed")

    def timed(self):
        timings = "Start at 10:41:07\nDuration 2.1s (transform 0.4s, setup 0ms, collect 1.2s, tests 9ms)"
        self.call("bash", {"command": "npm test"}, f"{self.text}\n48 passed\nErrors: no errors\n{timings}")

    def lint(self):
        self.call("bash", {"command": "make lint"}, "No problems in 12 files")

    def stage(self):
        self.call("bash", {"command": "git add ."}, "")

    def press(self):
        self.call("keyboard", {"key": "Tab"}, "OK")

    def described(self):
        self.call("bash", {"command": "ls out", "description": self.write.sentence()}, "a.txt b.txt")

    def file(self):
        self.call("create_ticket", {"description": self.write.sentence()}, "Ticket filed")

    def plan(self):
        self.call("write_todos", {"todos": self.write.sentence()}, f"The list is now: {self.write.prose(3)}")

    def product(self):
        self.call("get_product", {"sku": 12}, {"name": "oak building blocks", "price": 30})

    def phase(self):
        self.call("get_release", {"release": 12}, "The release is building images")

    def misuse(self):
        self.call("book", {"day": "soon"}, error="400 Bad Request: invalid date")

    def book(self):
        self.call("book", {"day": "2025-03-01"}, "Booked room 4")

    def retry(self):
        self.call("fetch", {"url": "totals"}, error="503 Service Unavailable")

    def fetched(self):
        self.call("fetch", {"url": "totals"}, self.write.prose(4))

    def guess(self):
        self.call("open_file", {"path": self.write.name()}, error="No such file or directory")

    def miss(self):
        self.call("search", {"folder": "source", "pattern": self.write.name()}, "No matches found.")

    def poll(self):
        self.call("check", {"job": 7}, "running")

    def click(self):
        self.call("click", {"element": self.now}, self.page.show(renumbers=True))

    def minutes(self):
        self.now += 120

    def ask(self):
        self.guard.record_user(self.write.sentence())

    def refuse(self):
        self.guard.record_user(f"Validation failed: {self.write.name()} is empty")

    def say(self):
        self.turn(self.write.prose(4))

    def repeat(self):
        self.turn(self.text)

    def cut_off(self):
        self.turn(self.write.prose(4), finish_reason="length")

    def ramble(self):
        self.turn("I will open the file. " * 500)

    def ramble_on(self):
        self.turn("I will open the file. " * 500, finish_reason="length")

    def double(self):
        self.turn(adds=self.context)

    def jump(self):
        self.turn(adds=50_000)

    def overflow(self):
        self.guard.record_turn(error="prompt is too long: 201000 tokens > 200000 maximum", at=self.now)

    def hand_over(self):
        for name, other in ("billing", "support"), ("support", "billing"):
            self.turn("", agent=name)
            self.guard.record_tool(f"transfer_to_{other}", {}, "", agent=name, at=self.now)

    def thank(self):
        for name in "author", "critic":
            words = self.write.random.sample(self.code.split(), 12)
            self.turn(f"Thank you, I agree. {' '.join(words)}", agent=name)

    def nest(self):
        self.guard.new_invocation()
        self.guard.record_user(self.write.language.task)
        self.turn("", agent="general")

    def stray(self):
        self.turn(self.elsewhere.prose(4))

    def skim(self):
        self.call("fetch_page", {"page": self.now}, self.text + self.write.sentence())

    elsewhere = Writer("russian")


def play(row, **settings):
    agent = Agent(**settings)
    for word in row.split():
        getattr(agent, word)()
    return agent.guard.verdict


def table(pattern, rows, **settings):
    """A test that each row, by its name, ends in its state. A row that is not stable shows `pattern`."""

    @pytest.mark.parametrize(("row", "state"), rows.values(), ids=rows)
    def test(row, state):
        verdict = play(row, **settings)
        assert (verdict.state, verdict.pattern) == (state, "healthy" if state == "stable" else pattern)

    return test
