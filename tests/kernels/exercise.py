"""Prints the vector path, and then what the kernels make of seeded texts."""

import random

from steadyspan import Settings, drift
from steadyspan.kernels import VECTOR_PATH
from steadyspan.kernels.stability import Meter, Monitor, Rules, Team
from steadyspan.kernels.text import digest

rng = random.Random(0)
words = ["".join(rng.choices("abcdeXYZ019éж日ก_\\/", k=rng.randint(1, 20))) for _ in range(400)]
agent = Monitor(None, Rules(Settings(policies={"any": " ".join(words[:50])})), Team(Settings(), Meter()))
print(VECTOR_PATH)
for turn in range(300):
    output, result = (" ".join(rng.choices(words, k=rng.randrange(300))) for _ in range(2))
    agent.turn(turn, 100 * turn, 10, 0, b"" if turn % 50 else digest(result), digest(output))
    print(agent.readings.drift, agent.readings.redundancy, drift(output, result))
    agent.call(turn, 1, 0, turn, turn, digest(rng.randbytes(turn)), digest(result))
    print(agent.progress(), digest(rng.randbytes(turn)).hex(), digest(result).hex())
