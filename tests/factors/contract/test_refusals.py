"""Wrong shapes, types and values raise before anything changes, and the message names the argument."""

import numpy as np
import pytest
from support import builders
from support.checks import assert_same_bits, assert_status

from cholup import Status

X = np.ones((5, 3))
INDEX = np.arange(5)

# Each is a call on five 3×3 factors: its keywords, the error, and a pattern for the message.
REFUSED = {
    "x-too-short": ({"x": np.ones((5, 2))}, ValueError, r"\bx\b.*\(5, 2\)"),
    "x-too-long": ({"x": np.ones((5, 4))}, ValueError, r"\bx\b.*\(5, 4\)"),
    "x-last-axis-does-not-broadcast": ({"x": np.ones((5, 1))}, ValueError, r"\bx\b.*\(5, 1\)"),
    "x-other-batch": ({"x": np.ones((4, 3))}, ValueError, r"\bx\b.*\(4, 3\)"),
    "x-without-batch-axis": ({"x": np.ones(3)}, ValueError, r"\bx\b.*\(3,\)"),
    "x-scalar": ({"x": 1.0}, ValueError, r"\bx\b"),
    "x-rank-k": ({"x": np.ones((5, 2, 3))}, ValueError, "update_many"),
    "x-rank-k-of-one-row": ({"x": np.ones((5, 1, 3))}, ValueError, "update_many"),
    "x-complex": ({"x": X + 0j}, TypeError, r"\bx\b.*complex"),
    "weight-other-batch": ({"weight": np.ones(4)}, ValueError, r"weight.*\(4,\)"),
    "weight-extra-axis": ({"weight": np.ones((5, 1))}, ValueError, r"weight.*\(5, 1\)"),
    "weight-complex": ({"weight": 1j}, TypeError, "weight.*complex"),
    "weight-none": ({"weight": None}, TypeError, "weight"),
    "decay-other-batch": ({"decay": np.ones(4)}, ValueError, r"decay.*\(4,\)"),
    "decay-zero": ({"decay": 0.0}, ValueError, "decay"),
    "decay-integer-zero": ({"decay": 0}, ValueError, "decay"),
    "decay-negative": ({"decay": -1.0}, ValueError, "decay"),
    "decay-nan": ({"decay": np.nan}, ValueError, "decay"),
    "decay-infinite": ({"decay": np.inf}, ValueError, "decay"),
    "decay-complex": ({"decay": 1 + 0j}, TypeError, "decay.*complex"),
    "decay-last-zero": ({"decay": [1, 1, 1, 1, 0]}, ValueError, "decay"),
    "decay-last-nan": ({"decay": [1, 1, 1, 1, np.nan]}, ValueError, "decay"),
    "decay-last-infinite": ({"decay": [1, 1, 1, 1, np.inf]}, ValueError, "decay"),
    "mask-other-batch": ({"mask": np.ones(4, bool)}, ValueError, r"mask.*\(4,\)"),
    "mask-per-entry": ({"mask": np.ones((5, 3), bool)}, ValueError, r"mask.*\(5, 3\)"),
    "mask-nan": ({"mask": np.nan}, ValueError, "mask"),
    "mask-last-nan": ({"mask": [1, 1, 1, 1, np.nan]}, ValueError, "mask"),
    "mask-complex": ({"mask": np.ones(5, complex)}, TypeError, "mask"),
    "index-too-large": ({"index": [0, 1, 2, 3, 5]}, IndexError, r"index.*\b5\b"),
    "index-too-small": ({"index": [0, 1, 2, 3, -6]}, IndexError, "index.*-6"),
    "index-wraps-as-int32": ({"index": [0, 1, 2, 3, 2**32]}, IndexError, "index"),
    "index-wraps-as-int64": ({"index": np.array([0, 1, 2, 3, 2**64 - 1], np.uint64)}, IndexError, "index"),
    "index-in-use-beside-skipped": ({"index": [9, 1, 2, 3, 5], "mask": [0, 1, 1, 1, 1]}, IndexError, "index"),
    "index-scalar-too-large": ({"x": np.ones(3), "index": 5}, IndexError, "index"),
    "index-bools": ({"index": np.ones(5, bool)}, TypeError, "index"),
    "index-scalar-bool": ({"x": np.ones(3), "index": True}, TypeError, "index"),
    "index-floats": ({"index": np.zeros(5)}, TypeError, "index"),
    "index-other-length": ({"index": INDEX[:4]}, ValueError, "index"),
    "index-two-axes": ({"x": np.ones((5, 1, 3)), "index": INDEX[:, None]}, ValueError, "index"),
    "index-scalar-with-many-vectors": ({"index": 0}, ValueError, "index"),
    "index-weight-per-item": ({"x": X[:2], "index": [0, 1], "weight": np.ones(5)}, ValueError, "weight"),
    "index-mask-per-item": ({"x": X[:2], "index": [0, 1], "mask": np.ones(5)}, ValueError, "mask"),
    "return-status-integer": ({"return_status": 1}, TypeError, "return_status"),
    "return-status-none": ({"return_status": None}, TypeError, "return_status"),
}

# Finding these in a device array would mean waiting for the device, so there the last item or sample fails instead.
LAST_VALUE_IS_INVALID = [
    *["decay-last-zero", "decay-last-nan", "decay-last-infinite", "mask-last-nan", "index-too-large"],
    *["index-too-small", "index-wraps-as-int32", "index-wraps-as-int64", "index-in-use-beside-skipped"],
]


@pytest.mark.parametrize("name", REFUSED)
def test_refused_before_anything_changes(hold, rng, name):
    keywords, error, pattern = REFUSED[name]
    L = builders.factors(rng, 5, 3)
    held = hold(L)
    if held.backend.device == "cuda" and name in LAST_VALUE_IS_INVALID:
        assert_status(held.update(X, **keywords, return_status=True), [0, 0, 0, 0, Status.INVALID_ARGUMENT])
        assert_same_bits(held.factors()[-1], L[-1])
        return
    for call in ["update"] if "decay" in keywords else ["update", "downdate"]:
        with pytest.raises(error, match=pattern) as caught:
            held.call(call, **{"x": X} | keywords)
        assert not isinstance(caught.value, np.linalg.LinAlgError)
        assert_same_bits(held.factors(), L)


@pytest.mark.parametrize(
    ("batch", "keywords", "pattern"),
    [
        ((), {"x": X}, "update_many"),
        ((), {"x": np.ones((1, 3))}, "update_many"),
        ((), {"x": np.ones(3), "weight": np.ones(1)}, "weight"),
        ((1,), {"x": X}, r"\bx\b"),
        ((1,), {"x": X[:1], "weight": np.ones(5)}, "weight"),
        ((1,), {"x": X[:1], "decay": np.ones(5)}, "decay"),
        ((1,), {"x": X[:1], "mask": np.ones(5)}, "mask"),
        ((5, 5), {"x": X}, r"\bx\b"),
        ((5, 5), {"x": X[None], "weight": np.ones(5)}, "weight"),
        ((5, 5), {"x": X[None], "decay": np.ones(5)}, "decay"),
        ((5, 5), {"x": X[None], "mask": np.ones(5)}, "mask"),
        ((5, 5), {"x": X, "index": INDEX}, "index"),
        ((), {"x": X, "index": 0 * INDEX}, "index"),
    ],
)
def test_nothing_enlarges_the_batch_or_leaves_out_its_axes(hold, batch, keywords, pattern):
    held = hold(builders.identities(batch, 3))
    with pytest.raises(ValueError, match=pattern):
        held.update(**keywords)
    assert_same_bits(held.factors(), builders.identities(batch, 3))


def test_downdate_has_no_decay(hold):
    with pytest.raises(TypeError, match="decay"):
        hold(np.eye(3)).downdate(np.zeros(3), decay=0.5)
