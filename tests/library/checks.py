"""Assertions that many tests share."""

import contextlib
import math
import warnings

import numpy as np
import pytest

from streamtally import InputError


def assert_same(got, want, tolerance=1e-9, where="value"):
    """Nested values are equal: numbers within a relative tolerance, and NaN only to NaN.

    There is no absolute tolerance, so a count that should be 0 must be exactly 0.
    """
    if isinstance(got, np.ndarray):
        got = got.tolist()
    if isinstance(want, np.ndarray):
        want = want.tolist()
    if isinstance(want, dict):
        assert got.keys() == want.keys(), where
        for key in want:
            assert_same(got[key], want[key], tolerance, f"{where}[{key!r}]")
    elif isinstance(want, (list, tuple)):
        assert len(got) == len(want), f"{where}: {got} against {want}"
        for i, (one, other) in enumerate(zip(got, want, strict=True)):
            assert_same(one, other, tolerance, f"{where}[{i}]")
    elif isinstance(want, float) and math.isnan(want):
        assert math.isnan(got), where
    elif isinstance(want, float):
        assert math.isclose(got, want, rel_tol=tolerance), f"{where}: {got!r} against {want!r}"
    else:
        assert got == want, where


def assert_close(got, want):
    """Metrics agree within 1e-9, and are NaN in the same places."""
    assert np.shape(got) == np.shape(want)
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-9, equal_nan=True)


@contextlib.contextmanager
def refused(*tallies, error=InputError, match=None):
    """The block raises `error`, and leaves every byte of the tallies as it was."""
    before = [tally.to_bytes() for tally in tallies]
    with pytest.raises(error, match=match) as caught:
        yield caught
    assert [tally.to_bytes() for tally in tallies] == before


def quietly(function, *args, **kwargs):
    """Calls an oracle that warns about undefined values."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return function(*args, **kwargs)


def cells(cm):
    """The non-zero cells of a Confusion, as {(true, predicted): weight}."""
    labels, matrix = cm.labels, cm.matrix()
    return {
        (labels[i], labels[j]): float(matrix[i, j]) for i, j in zip(*matrix.nonzero(), strict=True)
    }
