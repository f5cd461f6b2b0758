"""The sieve names every place where `re` finds a match, and few others."""

import random
import re
import string
from concurrent.futures import ThreadPoolExecutor

import pytest

from steadyspan.kernels.sieve import MARKS, Sieve

# With letters whose other case is not ASCII, characters that share a symbol, and odd spaces and digits.
CHARACTERS = (
    "aabbABikKsS_1 \n\n.\0\x1c\x7f\x80\u017f\u212a\u0130\u0131éÉ©\u0663\u2003中\ud800\U00010400\U00010428"
)
CLASSES = [r"\d", r"\D", r"\s", r"\S", r"\w", r"\W"]
ANCHORS = ["^", "$", r"\A", r"\Z", r"\b", r"\B", "(?!)", "(?=)", r"\1"]
GROUPS = ["", "?:", "?>", "?=", "?!", "?<=", "?<!", "?i:", "?-i:", "?s:", "?m:", "?-m:", "?a:", "?u:", "?ai:"]
REPEATS = ["?", "*", "+", "{0}", "{2}", "{1,2}", "{,3}", "{9}", "{8,9}", "{3,}", "{1,4000000000}"]
FLAGS = [re.IGNORECASE, re.MULTILINE, re.DOTALL, re.ASCII, re.VERBOSE]


def member(rng):
    first, last = map(re.escape, sorted(rng.choices(CHARACTERS, k=2)))
    return rng.choice([first, last, f"{first}-{last}", rng.choice(CLASSES)])


def part(rng, depth):
    kind = rng.randrange(9 if depth else 6)
    if kind == 0:
        return rng.choice(ANCHORS)
    if kind == 1:
        made = rng.choice([".", *CLASSES])
    elif kind == 2:
        made = f"[{rng.choice(['', '^'])}{''.join(member(rng) for _ in range(rng.randint(1, 2)))}]"
    elif kind < 6:
        made = re.escape(rng.choice(CHARACTERS))
    elif kind < 8:
        made = f"({rng.choice(GROUPS)}{sequence(rng, depth - 1)})"
    else:
        made = f"({rng.choice(['', '?:', '?(1)'])}{sequence(rng, depth - 1)}|{sequence(rng, depth - 1)})"
    return made + (rng.choice(REPEATS) + rng.choice(["", "?", "+"]) if rng.random() < 0.3 else "")


def sequence(rng, depth):
    return "".join(part(rng, depth) for _ in range(rng.choice([1, 1, 2, 3])))


def patterns(rng, count, flags):
    while count:
        try:
            yield re.compile(sequence(rng, 2), flags)
            count -= 1
        except re.error:
            pass


def matches(pattern, text, place):
    try:
        return pattern.match(text, place)
    except SystemError:  # `re` can fail on a group inside a possessive repeat.
        return None


def assert_misses_nothing(sieve, text):
    hits = dict(sieve.hits(text))
    for number, expression in enumerate(sieve.expressions):
        pattern, mark = re.compile(expression, sieve.flags), 1 << number % MARKS
        for place in range(len(text) + 1):
            assert hits.get(place, 0) & mark or not matches(pattern, text, place), (pattern, text, place)
        assert sieve.marks_at_start(text) & mark or not matches(pattern, text, 0), (pattern, text)


@pytest.mark.parametrize("seed", range(40))
def test_no_match_of_a_random_expression_is_missed(seed):
    rng = random.Random(seed)
    flags = sum(flag for flag in FLAGS if rng.random() < 0.3)
    sieve = Sieve([pattern.pattern for pattern in patterns(rng, rng.choice([20, 60, 70]), flags)], flags)
    for _ in range(30):
        few = rng.choices(CHARACTERS, k=rng.choice([1, 3, 12]))
        assert_misses_nothing(sieve, "".join(rng.choices(few, k=rng.randrange(12))))


@pytest.mark.parametrize("shape", ["{}", "[{}1]", "[^{}]", "(?!{})", "(?<![^{}1])"])
def test_every_other_case_of_a_letter_is_known(shape):
    letters = string.ascii_letters + "\u017f\u212a\u0130\u0131éÉß\u1e9eµ\u03bc"
    assert_misses_nothing(Sieve([shape.format(letter) for letter in letters], re.IGNORECASE), letters)


def test_flags_hold_only_within_their_group():
    expressions = [r"(?a:(?u:\s))", r"(?a:\S)", "(?s:(?-s:(?!.)))", "(?i:a)(?!b)", "(?-m:a)$"]
    assert_misses_nothing(Sieve(expressions, re.MULTILINE), "\x1c\nABa\nb")


def test_a_repeat_is_found_at_each_of_its_lengths():
    sieve = Sieve([f"<a{{{least},{least + more}}}>" for least in range(12) for more in range(4)], 0)
    assert_misses_nothing(sieve, "".join(f"<{'a' * length}>" for length in range(16)))


@pytest.mark.parametrize("length", [126, 127, 128, 129, 1022, 1023, 1024, 1025, 9000])
def test_a_match_may_be_longer_than_the_sieve_looks(length):
    sieve = Sieve([f"<a{{{length - 2}}}>", r"<a+>\Z", r"<(?:(?:a{1,999}){1,999}){1,999}+>"], 0)
    assert_misses_nothing(sieve, f"<{'a' * (length - 2)}>")


def test_threads_miss_nothing_while_the_states_overflow():
    # Each choice of the last 14 letters is a state of its own.
    sieve = Sieve(["c[ab]*a" + "[ab]" * 13 + "c"], 0)
    texts = [
        "c".join("".join(random.Random(f"{n} {m}").choices("ab", k=500)) for m in range(n)) for n in range(24)
    ]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(assert_misses_nothing, [sieve] * len(texts), texts))


def test_places_without_a_match_are_left_out():
    sieve = Sieve([r"\bcat\b", r"^\d+ (?i:dogs?)$", r"(?<![a-z])é[^x]", r"x{2,3}(?=!)"], re.MULTILINE)
    assert sieve.hits("cats cat\n12 DOG\n 1 dog aéa éx éa x! xx!") == [(5, 1), (9, 2), (30, 4), (36, 8)]
    assert (sieve.marks_at_start("cat"), sieve.marks_at_start("a cat")) == (1, 0)


def test_without_the_private_parser_every_place_is_named(monkeypatch):
    monkeypatch.delattr(re, "_parser")
    hits = Sieve(["a", "b"], 0).hits("xy")
    monkeypatch.undo()
    assert hits == [(0, 3), (1, 3), (2, 3)]


def test_an_expression_that_is_nested_too_deeply_to_read_is_still_tried():
    assert Sieve(["(" * 2000 + "a" + ")" * 2000], 0).hits("a")[0] == (0, 1)
