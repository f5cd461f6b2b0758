"""A run as a few rows: repeats are folded, and the least telling stretches can be summed up."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from itertools import groupby, pairwise

from msgspec import Struct

from steadyspan.analysis.figures import plural
from steadyspan.analysis.report.actions import Action
from steadyspan.analysis.turns import Turn

MAX_PERIOD = 6  # The most actions in a cycle.
_LONG_REPEAT = 6  # Rounds, from which a repeat always has its own row.
_MIN_STREAK = 3  # Rows.
_VARIANTS = 3
_NAMED = 4  # Tools or causes in a summary.


class Row(Struct):
    """One action, a repeat, or a stretch that is only summed up."""

    actions: list[Action]
    period: int = 1  # The actions in one round of a repeat. 0 for a stretch that is summed up.

    @property
    def times(self) -> int:
        return len(self.actions) // self.period if self.period else 0

    @property
    def cycle(self) -> list[list[Action]]:
        """For each place in a round, its action in every round. Empty if the row is only summed up."""
        return [self.actions[at :: self.period] for at in range(self.period)]

    @property
    def turns(self) -> list[Turn]:
        return list({id(action.turn): action.turn for action in self.actions}.values())

    @property
    def turn_range(self) -> str:
        """Such as "9-20". Empty where several agents or invocations each count their own turns."""
        turns = self.turns
        if any(a.agent != b.agent or a.turn >= b.turn for a, b in pairwise(turns)):
            return ""
        return f"{turns[0].turn}-{turns[-1].turn}" if len(turns) > 1 else str(turns[0].turn)

    @property
    def summary(self) -> str:
        """Such as "the same call, the same error, 12 times". Empty for one action. It holds no content."""
        if not self.period:
            return _summed_up(self.actions)
        if self.period > 1:
            return f"a cycle of {self.period} steps, {self.times:,} times"
        return ", ".join(filter(None, [sameness(self.actions), f"{self.times:,} times"])) * (self.times > 1)


def sameness(repeats: Sequence[Action]) -> str:
    """What the repeats of an action have in common, such as "3 different calls, the same error"."""
    first, parts = repeats[0], []
    texts, answers = {one.text_id for one in repeats}, {one.result_id for one in repeats}
    noun = {"user": "message", "call": "call", "reply": "reply"}[first.kind]
    if None not in texts:
        different = f"{len(texts):,} different {'replies' if noun == 'reply' else noun + 's'}"
        parts.append(different if len(texts) > 1 else f"the same {noun}")
    if None not in answers:
        noun = "error" if first.failed else "result"
        parts.append(f"{len(answers):,} different {noun}s" if len(answers) > 1 else f"the same {noun}")
    return ", ".join(parts)


def variants(repeats: Sequence[Action]) -> tuple[list[str], int]:
    """The first few different texts and the last, and how many are left out before that."""
    texts = list({one.text_id: one.text for one in repeats if one.text}.values())
    left_out = len(texts) - _VARIANTS
    return (texts, 0) if left_out < 2 else ([*texts[: _VARIANTS - 1], texts[-1]], left_out)


def results(repeats: Sequence[Action]) -> list[tuple[Action, int]]:
    """The commonest errors with their counts, or else the last result."""
    if not repeats[-1].failed:
        return [(repeats[-1], 1)]
    last = {one.fingerprint: one for one in repeats}
    counts = Counter(one.fingerprint for one in repeats)
    return [(last[fingerprint], count) for fingerprint, count in counts.most_common(_VARIANTS)]


def _summed_up(actions: Sequence[Action]) -> str:
    names = Counter(action.name for action in actions)
    causes = Counter(action.cause or "other" for action in actions if action.failed)
    return _counted(names) + (f"; {causes.total():,} failed: {_counted(causes)}" if causes else "")


def _counted(counts: Counter[str]) -> str:
    top = counts.most_common(_NAMED if len(counts) > _NAMED + 1 else None)
    rest = counts.total() - sum(count for _, count in top)
    named = [name if count == 1 else f"{name} ×{count:,}" for name, count in top]
    return ", ".join(named + [plural(rest, "other")] * (rest > 0))


def fold(actions: Sequence[Action]) -> list[Row]:
    """Every action, in order. From each place, the repeat that reaches furthest makes one row."""
    failed = [action.failed for action in actions]
    ways = [(list(map(key, actions)), rounds, must) for key, rounds, must in _WAYS if not must or any(failed)]
    rows, at = [], 0
    while at < len(actions):
        size = period = 1
        for keys, rounds, needs_failure in ways:
            if keys[at] not in keys[at + 1 : at + 1 + MAX_PERIOD]:
                continue
            for length in range(1, min(MAX_PERIOD, (len(keys) - at) // rounds) + 1):
                if keys[at + length - 1] is None:
                    break
                if keys[at] == keys[at + length] and (not needs_failure or any(failed[at : at + length])):
                    reach = _reach(keys, at, length)
                    if reach >= length * rounds and reach > size:
                        size, period = reach, length
        rows.append(Row(list(actions[at : at + size]), period))
        at += size
    return [row for key, group in groupby(rows, _streak) for row in _as_streak(key, list(group))]


def _streak(row: Row) -> Hashable:
    """Short rows of one tool that fails for one cause belong together, though the messages differ."""
    if not row.actions[0].failed or row.times >= _LONG_REPEAT:
        return False
    kinds = {(action.turn.agent, action.name, action.cause) for action in row.actions}
    return len(kinds) == 1 and kinds.pop()


def _as_streak(key: Hashable, rows: list[Row]) -> list[Row]:
    return [Row(_actions_of(rows))] if key and len(rows) >= _MIN_STREAK else rows


def _by_text(action: Action) -> Hashable:
    """The same call or message. Whether it failed, and how, must be the same too."""
    return action.text_id and (action.turn.agent, action.name, action.text_id, action.fingerprint)


def _by_result(action: Action) -> Hashable:
    same = action.fingerprint or action.result_id or action.text_id
    return same and (action.turn.agent, action.name, same)


def _by_failure(action: Action) -> Hashable:
    """Such as one edit after another, each followed by the same failing test."""
    return action.turn.agent, action.name, action.cause, action.fingerprint


# Ways in which actions can be alike, the strictest first: how many rounds make a repeat, and whether a step
# of each round must fail.
_WAYS: list[tuple[Callable[[Action], Hashable], int, bool]] = [
    (_by_text, 2, False),
    (_by_result, 3, False),
    (_by_failure, 3, True),
]


def _reach(keys: Sequence[Hashable], start: int, period: int) -> int:
    """How many keys from `start` make whole rounds that are alike."""
    end = start + period
    while end < len(keys) and keys[end] == keys[end - period]:
        end += 1
    return (end - start) // period * period


def sum_up_plain_calls(rows: Sequence[Row]) -> list[Row]:
    """Without its text, one call that went well reads like the next."""

    def agent_if_plain(row: Row) -> Hashable:
        first = row.actions[0]
        is_stuck = _is_stuck(row) or (first.like and first.turn.state != "stable")
        tells = first.failed or first.text or first.result or is_stuck or _is_marked(row)
        return first.kind == "call" and not tells and (first.turn.agent, first.turn.state)

    summed = []
    for is_plain, found in groupby(rows, agent_if_plain):
        group = list(found)
        summed += [Row(_actions_of(group), 0)] if is_plain and len(group) > 1 else group
    return summed


def shorten(rows: Sequence[Row], limit: int, size: Callable[[Row], int] = lambda row: 1) -> list[Row]:
    """The most telling rows, with each stretch between them summed up. Their sizes add up to `limit`.

    A stretch counts as the size of a row of one action. The onset and the alarm stay whatever the limit.
    """
    if sum(map(size, rows)) <= limit:
        return list(rows)
    gap = size(Row(rows[0].actions[:1], 0))
    kept, used = {-1, len(rows)}, gap
    for at in _most_telling_first(rows):
        more = size(rows[at]) + gap * (1 - (at - 1 in kept) - (at + 1 in kept))
        if used + more <= limit or _is_marked(rows[at]):
            kept.add(at)
            used += more
    shortened = []
    for is_kept, places in groupby(range(len(rows)), kept.__contains__):
        group = [rows[at] for at in places]
        # One row alone would stay as it is, however large.
        is_whole = is_kept or (len(group) == 1 and size(group[0]) <= gap)
        shortened += group if is_whole else [Row(_actions_of(group), 0)]
    return shortened


def _most_telling_first(rows: Sequence[Row]) -> list[int]:
    marked = [at for at, row in enumerate(rows) if _is_marked(row)]
    errors = Counter(action.fingerprint for row in rows for action in row.actions if action.failed)
    ranks = []
    for at, row in enumerate(rows):
        # Only the first row of each error stands for all its calls.
        new_errors = sum(errors.pop(action.fingerprint, 0) for action in row.actions if action.failed)
        to_end = len(rows) - 1 - at
        nearest = min(at, to_end, *(abs(at - other) for other in marked))
        if _is_marked(row) or at == 0 or to_end == 0:
            rank = 0, nearest
        elif (row.times > 2 and _is_stuck(row)) or new_errors > 1:
            rank = 1, -max(row.times, new_errors)
        elif nearest <= 2:
            rank = 2, nearest
        elif any(action.failed or action.kind == "user" for action in row.actions):
            rank = 3 if new_errors or row.actions[0].turn.state != "stable" else 4, nearest
        else:
            rank = 5, nearest
        ranks.append(rank)
    return sorted(range(len(rows)), key=ranks.__getitem__)


def _is_stuck(row: Row) -> bool:
    """A repeat, but for different calls that each get the same receipt while the agent is stable."""
    if row.times < 2:
        return False
    is_bulk = row.period == 1 and len({action.text_id for action in row.actions}) == row.times
    return not is_bulk or any(action.failed or action.turn.state != "stable" for action in row.actions)


def _is_marked(row: Row) -> bool:
    return any(action.marks for action in row.actions)


def _actions_of(rows: Sequence[Row]) -> list[Action]:
    return [action for row in rows for action in row.actions]
