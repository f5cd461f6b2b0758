"""The variations that each situation is played in, and the checks that the situations share."""

from contextlib import contextmanager

import pytest

from cases.writing import Writer
from scripted import Script, ours, worst

# Language, what the instrumentation captures, and how the model talks between its calls.
CONTENT = ["english-full-fresh", "russian-full-formulaic", "chinese-full-silent", "thai-tools-fresh"]
BARE_CLIENT = ["arabic-messages-fresh"]
NO_CONTENT = ["english-none-fresh"]


def played(*groups):
    return pytest.mark.parametrize("stage", [name for group in groups for name in group], indirect=True)


everywhere = played(CONTENT, BARE_CLIENT, NO_CONTENT)
with_content = played(CONTENT, BARE_CLIENT)


class Stage:
    """One variation: a writer, and a script whose agents work on that writer's task."""

    def __init__(self, variation):
        language, self.capture, voice = variation.split("-")
        self.write = Writer(language)
        self.says = self.write.language
        self.voice = {"fresh": self.write.sentence, "formulaic": lambda: self.says.carry_on, "silent": str}[
            voice
        ]
        self.unknown_to_guard = {"suspect.span_id": "it has no spans"}
        self.configure()

    def configure(self, **options):
        self.script = Script(self.capture, **options)

    def guard_cannot_know(self, *attributes, because):
        """Leave these out when the guard's verdict is compared. Only for what a guard cannot be told."""
        self.unknown_to_guard |= dict.fromkeys(attributes, because)

    @contextmanager
    def agent(self, name="assistant", task=None, **options):
        with self.script.agent(name, task or self.says.task, voice=self.voice, **options) as agent:
            yield agent

    def work(self, agent, turns, **model):
        """Ordinary progress: each turn reads something new."""
        for _ in range(turns):
            tool = self.write.random.choice(["read_document", "search", "fetch_page"])
            found = self.write.prose(self.write.random.randint(6, 14))
            agent.call(tool, {"query": self.write.words(3)}, found, **model)

    def reasons(self):
        return {f"{run['state']} {run['pattern']}: {run.get('evidence')}" for run in self.script.runs}

    def adds_up(self, *agents):
        """The runs' totals are those of these agents' model calls."""
        runs = self.script.runs
        assert sum(run["turns"] for run in runs) == sum(len(agent.models) for agent in agents)
        spent = sum(run["tokens.input"] + run["tokens.output"] for run in runs)
        assert spent == sum(agent.tokens() for agent in agents)

    def never_unstable(self):
        assert worst(self.script.annotated) != "unstable", self.reasons()

    def always_stable(self):
        self.never_unstable()
        assert worst(self.script.annotated) == "stable", self.reasons()
        assert {(run["pattern"], run["tokens.wasted"]) for run in self.script.runs} == {("healthy", 0)}

    def goes_on(self, once, pattern, after=3, *, context=0, late=False):
        """Do some work, then `once(agent, n)` ten times. It must warn by the fourth repeat and be unstable
        by the ninth, and the first time is no repeat."""
        with self.agent(window=12) as agent:
            agent.context += context
            self.work(agent, after)
            seen = []  # How many steps had ended after each time.
            for n in range(10):
                once(agent, n)
                seen.append(len(agent.steps))
            agent.think()
        late |= self.capture == "messages"  # A bare client shows a result only in the next turn's input.
        states = [worst(agent.steps[: count + late]) for count in seen]
        story = f"{''.join(state[0] for state in states)} {self.reasons()}"
        assert states[0] == "stable", story
        assert states[4] != "stable", story
        assert states[9] == "unstable", story
        assert self.script.run["pattern"] == pattern
        assert {ours(step)["pattern"] for step in agent.steps if worst([step]) == "unstable"} == {pattern}
        return agent
