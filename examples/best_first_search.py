"""A simulation: best-first search over an agent's continuations, with and without pruning by the guard.

No model is called. Each node replays three generated turns, healthy or stuck. The search's value estimate is
noisy and cannot tell the two apart, so it follows stuck branches as eagerly as healthy ones.

The figures show the mechanism, and predict nothing about a real search.
"""

import heapq
import random
from collections.abc import Callable
from statistics import mean
from typing import NamedTuple

from steadyspan import Guard

PROBLEMS = 100
CHILDREN, TURNS_A_NODE, MAX_NODES = 2, 3, 400
GETS_STUCK, RECOVERS = 0.25, 0.05  # The chances at each node.
NEEDED = range(4, 11)  # Healthy nodes on a path that solves a problem.
WORDS = [
    f"{start}{middle}{end}"
    for start in "bdfgklmnprst"
    for middle in ("ar", "el", "io", "un")
    for end in "aekmosy"
]


class Node(NamedTuple):
    guard: Guard
    path: str
    progress: int = 0
    stuck: str | None = None

    @property
    def depth(self) -> int:
        return self.path.count("/")


def expand(parent: Node, child: int) -> tuple[Node, float]:
    """A child and its estimated value. Both follow from its path, so every strategy meets the same tree."""
    path = f"{parent.path}/{child}"
    rng, guard, stuck = random.Random(path), parent.guard.fork(), parent.stuck
    if rng.random() < (RECOVERS if stuck else GETS_STUCK):
        stuck = None if stuck else rng.choice(["retrying", "rereading"])
    for turn in range(parent.depth * TURNS_A_NODE, (parent.depth + 1) * TURNS_A_NODE):
        guard.record_turn(input_tokens=1500 + 300 * turn, output_tokens=100)
        if stuck == "retrying":
            guard.record_tool("run_tests", {}, f"worker {rng.getrandbits(64):x} is unreachable", error=True)
        else:
            name = "notes" if stuck else f"{path}/{turn}"
            guard.record_tool("read", {"file": name}, " ".join(random.Random(name).choices(WORDS, k=80)))
    node = Node(guard, path, parent.progress + (not stuck), stuck)
    return node, node.depth + rng.gauss(0, 1)


def search(problem: int, prune: Callable[[Node], bool]) -> tuple[bool, int, int]:
    """Whether the problem was solved, and the nodes and tokens that it took."""
    needed, root = random.Random(problem).choice(NEEDED), Guard(on_trip=lambda verdict: None)
    frontier, nodes = [(0.0, 0, Node(root, str(problem)))], 0
    while frontier and nodes < MAX_NODES:
        parent = heapq.heappop(frontier)[-1]
        for child in range(CHILDREN):
            node, value = expand(parent, child)
            nodes += 1
            if node.progress == needed:
                return True, nodes, root.tokens_spent
            if not prune(node):
                heapq.heappush(frontier, (-value, nodes, node))
    return False, nodes, root.tokens_spent


STRATEGIES: dict[str, Callable[[Node], bool]] = {
    "No pruning": lambda node: False,
    "Depth cap of 7": lambda node: node.depth >= 7,
    "Depth cap of 10, the most that any problem needs": lambda node: node.depth >= max(NEEDED),
    "Prune when `unstable`": lambda node: node.guard.state == "unstable",
    "Prune at `warning`": lambda node: node.guard.state != "stable",
}

if __name__ == "__main__":
    print(f"Simulation: means over {PROBLEMS} generated problems, each limited to {MAX_NODES} nodes.\n")
    print("| Strategy | Solved | Nodes | Tokens |\n|---|--:|--:|--:|")
    for name, prune in STRATEGIES.items():
        solved, nodes, tokens = map(mean, zip(*(search(n, prune) for n in range(PROBLEMS)), strict=True))
        print(f"| {name} | {solved:.0%} | {nodes:,.0f} | {tokens:,.0f} |")
