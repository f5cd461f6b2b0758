"""Chooses the steps to show, when a run has too many for even a few words of each."""

from collections.abc import Collection, Mapping, Sequence

from steadyspan.analysis.judge.texts import Text
from steadyspan.kernels.selection import FROM_CALL, FROM_SPEAKER, FROM_TOOL, KEPT, Texts

_SOURCES = {"call": FROM_CALL, "result": FROM_TOOL, "error": FROM_TOOL}


def shortlist(
    steps: Mapping[int, Sequence[Text]], room: int, focus: Collection[int]
) -> Mapping[int, Sequence[Text]]:
    """Steps, by number, with about `room` texts in all. Decimation picks those that are not essential."""
    costs = {number: max(len(own), 1) for number, own in steps.items()}
    if sum(costs.values()) <= room:
        return steps
    kept, left = set[int](), room
    for number in _essential(steps, focus):
        if number in steps and number not in kept and (len(kept) < 2 or left - costs[number] >= room // 4):
            kept.add(number)
            left -= costs[number]
    texts, layout = list[str](), list[int]()
    for place, own in enumerate(steps.values()):
        for text in own:
            texts.append(text.text)
            layout += place, _SOURCES.get(text.kind, FROM_SPEAKER)
    claims = bytearray(KEPT * (number in kept) for number in steps)
    Texts(texts).select(layout, list(costs.values()), claims, max(left, 0))
    return {number: steps[number] for number, claim in zip(steps, claims, strict=True) if claim == KEPT}


def _essential(steps: Mapping[int, Sequence[Text]], focus: Collection[int]) -> list[int]:
    """The most needed first: the task, the ending, the suspects, the opening, and each distinct error."""
    numbers = list(steps)
    errors: dict[int | str, int] = {}
    for number, own in steps.items():
        for text in own:
            if text.kind == "error":
                errors.setdefault(text.error, number)
    around = [number + distance for distance in (0, -1, 1, -2, 2) for number in focus]
    return [numbers[0], *numbers[:-4:-1], *around, *numbers[1:6], *errors.values()]
