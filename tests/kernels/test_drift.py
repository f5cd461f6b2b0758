"""The drift kernel, against plain numpy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from steadyspan import drift
from steadyspan.kernels.native import ffi, lib

TERM = st.integers(0, 2**32 - 1)


def encode(*terms):
    vector = ffi.new("ss_vector *")
    lib.ss_encode(terms, len(terms), vector)
    return vector


def signs(vector):
    return np.unpackbits(np.frombuffer(ffi.buffer(vector), np.uint8)).astype(int) * 2 - 1


@given(st.lists(TERM, min_size=1, max_size=255))
def test_a_bundle_is_the_majority_wherever_there_is_one(terms):
    vectors, bundle = [encode(term) for term in terms], ffi.new("ss_vector *")
    lib.ss_bundle(vectors, len(vectors), bundle)
    votes = np.sign(sum(map(signs, vectors)))
    assert len(votes) == lib.SS_DIMENSIONS >= 10_000
    assert (signs(bundle) * votes >= 0).all()
    assert (signs(encode(*terms)) * votes >= 0).all()


def test_every_odd_number_of_terms_gives_exactly_its_majority():
    votes = np.cumsum([signs(encode(term)) for term in range(255)], axis=0)
    for count in range(1, 256, 2):
        assert (signs(encode(*range(count))) == np.sign(votes[count - 1])).all(), count


@given(st.lists(TERM, min_size=2, max_size=2, unique=True))
def test_similarity_is_the_cosine_and_binding_is_the_product(terms):
    a, b, bound = encode(terms[0]), encode(terms[1]), ffi.new("ss_vector *")
    assert lib.ss_similarity(a, b) == pytest.approx((signs(a) * signs(b)).mean())
    assert abs(lib.ss_similarity(a, b)) < 0.05
    lib.ss_bind(a, b, bound)
    assert (signs(bound) == signs(a) * signs(b)).all()


@given(st.text(), st.text())
def test_drift_is_a_symmetric_share_and_nothing_drifts_from_itself(a, b):
    assert 0 <= drift(a, b) == drift(b, a) <= 1
    assert drift(a, a) == 0


@pytest.mark.parametrize(
    ("task", "on_topic", "elsewhere"),
    [
        ("Fix the failing invoice tests", "The invoice test fails on rounding", "Bake bread with rye flour"),
        ("Исправь ошибку в расчёте счетов", "Ошибка в расчёте налога для счетов", "Испеки ржаной хлеб дома"),
        ("修复发票计算中的错误", "发票计算的错误来自四舍五入", "用黑麦面粉烤面包"),
    ],
)
def test_drift_tells_a_subject_from_another(task, on_topic, elsewhere):
    assert drift(task, on_topic) < 0.6
    assert drift(task, elsewhere) > 0.85


def test_drift_wants_text():
    with pytest.raises(TypeError, match="str"):
        drift("the task", None)
