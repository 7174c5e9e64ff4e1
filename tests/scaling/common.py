"""The single pass that an engine's answer is held to, and the code of the scaling page."""

import re
from pathlib import Path

import numpy as np

from streamtally import Confusion, Grouped, Scores

ROOT = Path(__file__).resolve().parents[2]
DAY = 86_400
START = 19_000 * DAY


def single_pass(pattern, log, second="y_pred", w=None, t=None):
    tally = pattern.clone()
    keys = [log] if isinstance(tally, Grouped) else []
    tally.update_many(*keys, log["y_true"], log[second], w=w and log[w], t=t and log[t])
    return tally


def assert_same_counts(got, want, rtol=0.0):
    """The tallies agree in every group and period: exactly, unless `rtol` allows for rounding."""
    assert (type(got), got.window) == (type(want), want.window)
    assert want.total > 0
    np.testing.assert_allclose(got.total, want.total, rtol=rtol)
    if isinstance(want, Grouped):
        assert got.keys() == want.keys()
        for key, group in want.items():
            assert_same_counts(got[key], group, rtol)
        return
    if isinstance(want, Confusion):
        assert got.labels == want.labels
        np.testing.assert_allclose(got.matrix(), want.matrix(), rtol=rtol)
    else:
        assert isinstance(want, Scores)
        for one, other in zip(got.roc_curve(), want.roc_curve(), strict=True):
            np.testing.assert_allclose(one, other, rtol=rtol)
        np.testing.assert_allclose(got.log_loss(), want.log_loss(), rtol=1e-9)
    for (start, one), (wanted, other) in zip(got.history(), want.history(), strict=True):
        assert start == wanted
        assert_same_counts(one, other, rtol)


def documented(heading):
    """The Python block under this heading of docs/scaling.md."""
    section = (ROOT / "docs/scaling.md").read_text("utf-8").split(f"\n## {heading}\n")[1]
    [code] = re.findall(r"^```python\n(.*?)^```", section.split("\n## ")[0], re.M | re.S)
    return code
