"""The digest and the decimation kernel's memory, against their specification in docs/kernels.md."""

import hashlib
import json
import random
from functools import partial

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from steadyspan.kernels.native import ffi, lib
from steadyspan.kernels.text import digest

WORDS = st.lists(st.text("abcxyzABC019", min_size=1, max_size=30), max_size=400)
SEPARATORS = st.sampled_from([" ", "\n", ", ", "_", " — ", "«", "\\n", '\\"', "。"])


def words_of(text):
    data, found = text.encode(), []
    offset, batch = ffi.new("size_t *"), ffi.new("ss_batch *")
    while offset[0] < len(data):
        lib.ss_read_batch(data, len(data), offset, batch)
        for i in range(lib.SS_BEFORE, lib.SS_BEFORE + batch.count):
            found.append(
                (data[batch.starts[i] : batch.starts[i] + batch.lengths[i]].decode(), batch.hashes[i])
            )
    return found


def read(text):
    stored, loaded = digest(text), ffi.new("ss_digest *")
    assert lib.ss_load_digest(stored, len(stored), loaded)
    return loaded


def new_memory(hashes=10**6):
    """With room for this many. By default it has its full size."""
    owner = ffi.gc(ffi.new("ss_agent *"), partial(lib.ss_release, ffi.new("ss_meter *")))
    memory = ffi.gc(ffi.addressof(owner, "memory"), lambda _: ffi.release(owner))
    assert lib.ss_reserve(memory, hashes)
    return memory


def prose(seed, count):
    rng = random.Random(seed)
    return " ".join("".join(rng.choices("etaoinshrdlu", k=6)) for _ in range(count))


@given(WORDS, SEPARATORS)
def test_a_word_is_found_and_hashed_alike_wherever_it_stands(words, separator):
    alone = [(word, words_of(word.lower())[0][1]) for word in words]
    assert words_of(separator.join(words)) == alone


@given(st.lists(st.text("aéñßжЖωΩ日本語ภาษาไทย", min_size=1, max_size=12), max_size=200).map(" ".join))
def test_text_that_json_has_escaped_has_the_same_words(text):
    assert [hash for _, hash in words_of(json.dumps(text))] == [hash for _, hash in words_of(text)]


@pytest.mark.parametrize("text", ["Élan", "ПРИВЕТ Ёж", "ΑΒΓ"])
def test_case_is_folded_beyond_ascii(text):
    assert read(text).shape == read(text.lower()).shape


@given(st.text("\\un0f é", max_size=12))
@example("C:\\usr")
def test_a_broken_escape_is_passed_over(text):
    assert len(words_of(text)) <= len(text)


@given(st.binary(max_size=3000))
def test_any_bytes_have_a_bounded_digest(data):
    assert len(digest(data)) <= ffi.sizeof("ss_digest")
    assert read(data).words <= len(data)


def test_digests_keep_their_values():
    """State files hold digests. No piece is a word of semconv/words.toml, which is free to change."""
    pieces = ["zq", "Qxz", "ZQ", "zqxjkvwzqxjkv", "7", "042", "1,250.50", "1700000000", *"жЁก鑫𠀀😀"]
    pieces += [r"\u00e9", r"\n", *'\\"-.:#=+/']
    rng, everything = random.Random(0), hashlib.sha256()
    for _ in range(1000):
        some = [" ", *rng.sample(pieces, rng.randint(1, len(pieces)))]
        text = "".join(rng.choices(some, k=rng.choice([3, 30, 1000])))
        everything.update(digest(text) + digest(text.replace(" ", "")))
    assert everything.hexdigest()[:16] == "874c0506cc7b5e1a"


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("sent 1d7ef95c-13b5-4c55-beef-fb49f22af3a2", "sent 4f23c08a-face-43cb-1234-bb49b3c07d34", True),
        ("busy at 07:11:45.082", "busy at 07:12:01.950", True),
        ('{"id": 7}', '{"id": 8}', True),
        ("45% done", "46% done", False),
        ("[##  ]", "[### ]", False),
    ],
)
def test_only_ids_and_times_are_masked(first, second, same):
    assert (read(first).masked == read(second).masked) == same


@pytest.mark.parametrize(
    ("text", "fails"),
    [
        ("Error: no seats left", True),
        ("could not connect to the replica", True),
        ("连接失败", True),
        ("0 errors, 2 warnings", False),
        ('{"error": null, "rows": 3}', False),
        ("No matches found", False),
        ("Updated the timeout", False),
    ],
)
def test_a_failure_is_read_from_the_opening_words(text, fails):
    assert bool(read(text).meaning & lib.SS_FAILURE) == fails


@pytest.mark.parametrize(("text", "names"), [("fly to Zurich", 1), ("fly to Zürich", 0), ("olé Zurich", 0)])
def test_only_ascii_letters_around_its_capital_make_a_name_whatever_the_sign_of_char(text, names):
    assert read(text).entity_count == names


def test_encoded_media_is_one_word():
    blob = "".join(random.Random(1).choices("ABCDEFabcdef0123456789", k=100_000))
    assert read(f"see {blob} here").words == 3


@given(st.integers(0, 10**6), st.integers(4, 3000))
def test_a_text_is_new_once_and_then_old(seed, count):
    memory, text = new_memory(), read(prose(seed, count))
    assert lib.ss_recall(memory, text, 0).novelty == 1
    assert lib.ss_recall(memory, text, 0).novelty == 0
    assert lib.ss_recall(memory, text, 1).novelty > 0.95


@pytest.mark.parametrize("share", [0.25, 0.5, 0.75])
def test_novelty_is_the_share_that_is_new(share):
    memory, old = new_memory(), prose(1, 1000)
    lib.ss_recall(memory, read(old), 0)
    mixed = old[: int(len(old) * (1 - share))] + prose(2, int(1000 * share))
    assert lib.ss_recall(memory, read(mixed), 0).novelty == pytest.approx(share, abs=0.1)


def test_what_every_text_has_carries_no_weight():
    memory = new_memory()
    for seed in range(1, 8):
        found = lib.ss_recall(memory, read(f"{prose(0, 200)} {prose(seed, 10)}"), 0)
    assert found.novelty < 0.1
    assert found.weighted == 1


@pytest.mark.parametrize("seed", range(5))
def test_a_memory_gives_the_same_answers_at_every_size(seed):
    rng, growing, full, sizes = random.Random(seed), new_memory(0), new_memory(), set()
    for step in range(1500):
        text, number = read(prose(rng.randrange(step + 1), 8 + step // 20)), rng.randrange(50)
        assert lib.ss_reserve(growing, text.shingle_count + 1)
        sizes.add(growing.slots)
        ours, expected = (lib.ss_recall(memory, text, 0) for memory in (growing, full))
        assert (ours.novelty, ours.weighted) == (expected.novelty, expected.weighted)
        assert lib.ss_count(growing, number) == lib.ss_count(full, number)
    assert sizes == {64, 256, 1024, full.slots}


def test_a_full_memory_errs_towards_new():
    memory = new_memory()
    novelties = [lib.ss_recall(memory, read(prose(seed, 250)), 0).novelty for seed in range(300)]
    assert min(novelties) > 0.97


def test_a_text_whose_size_may_not_fit_32_bits_is_refused_unread():
    lengths, sizes = [2**30], [0]  # Four bytes for each character wrap around to none.
    assert lib.ss_select(ffi.NULL, lengths, sizes, [0, 0], 1, [1], [lib.SS_OPTIONAL], 1, 1) == -1
