"""`plot` draws the tally's own numbers, and keeps labels as text."""

from datetime import UTC, datetime

import numpy as np
import pytest
from plotly.graph_objects import Figure
from sklearn import metrics as sk

from streamtally import (
    ClassScores,
    Confusion,
    Grouped,
    InputError,
    MultiLabel,
    Paired,
    Scores,
    Sliding,
    Tumbling,
)

from .checks import assert_close
from .kinds import KINDS
from .streams import T0, stream
from .test_display import PRED, SCORE, TRUE, W, counted, named_tallies

PLOTS = {
    Confusion: ["matrix", "classes"],
    MultiLabel: ["classes"],
    Paired: ["models"],
    Scores: ["roc", "pr", "calibration", "matrix"],
    ClassScores: ["roc", "pr", "calibration"],
}


@pytest.mark.parametrize("events", [0, 100])
@pytest.mark.parametrize("kind", KINDS, ids=repr)
def test_every_tally_draws_the_kinds_that_its_error_lists(kind, events):
    tally = kind.of(Sliding("1m"), stream(events))
    grouped = isinstance(tally, Grouped)
    kinds = ["groups"] * grouped + PLOTS[type(tally.overall() if grouped else tally)] + ["history"]
    with pytest.raises(InputError, match=f"Choose from {', '.join(map(repr, kinds))}."):
        tally.plot("pie")
    figures = [tally.plot(name) for name in kinds]
    for figure in figures:
        assert isinstance(figure, Figure)
        assert bool(figure.data) == bool(events) != bool(figure.layout.annotations)
    assert tally.plot().to_json() == figures[0].to_json()


def test_a_kind_that_does_not_apply_says_what_it_needs():
    with pytest.raises(InputError, match=r"Sliding or Tumbling window. Choose from 'matrix', 'cl"):
        Confusion().plot("history")
    with pytest.raises(InputError, match=r"of probabilities. Choose from 'roc', 'pr'.$"):
        Scores(scale="real").plot("calibration")
    with pytest.raises(InputError, match="Choose from"):
        Confusion().plot(["matrix"])


def test_the_matrix_is_coloured_by_the_share_of_each_true_class():
    want = sk.confusion_matrix(TRUE, PRED, sample_weight=W, normalize="true")
    assert_close(counted(Confusion(), TRUE, PRED, w=W).plot().data[0].z, want)


def test_curves_are_those_of_scikit_learn():
    sc = counted(Scores(), TRUE == 1, SCORE, w=W)
    roc, steps = sc.plot("roc").data[0], sc.plot("pr").data[0]
    want = sk.roc_curve(TRUE == 1, SCORE, sample_weight=W, drop_intermediate=False)
    assert_close([roc.x, roc.y], want[:2])
    area = np.diff(steps.x) @ steps.y[1:]
    assert_close(area, sk.average_precision_score(TRUE == 1, SCORE, sample_weight=W))
    points = sc.plot("calibration").data[0]
    assert_close([points.y, points.x], sc.calibration_curve())


def test_a_long_curve_is_thinned_and_keeps_its_area():
    true = np.arange(50_000) % 2
    sc = counted(Scores(scale="real"), true, np.random.default_rng(0).normal(true))
    roc = sc.plot().data[0]
    assert len(roc.x) <= 2000 < len(sc.roc_curve()[0])
    assert np.trapezoid(roc.y, roc.x) == pytest.approx(sc.roc_auc(), abs=1e-4)


def test_all_periods_share_one_average():
    cm = counted(Confusion(Tumbling("1h")), [0, 1, 2], [1, 1, 2], t=[T0, T0, T0 + 3600])
    (recall,) = cm.plot("history").select_traces({"name": "recall"})
    assert recall.y == (0.5, 1.0)
    assert recall.x[0] == datetime.fromtimestamp(T0, UTC)


def test_groups_are_drawn_worst_first_and_undefined_last():
    g = counted(Grouped(Confusion(), "k"), ["a", "b", "c"], [0, 1, 1], [0, 1, 0])
    assert g.plot().layout.yaxis.ticktext == ("c (1)", "b (1)", "a (1)")


def test_labels_stay_text():
    names = ["007", "1e3", "<b>x</b>", "$a$ %{x}"]
    for tally in named_tallies(names):
        text = str(tally.plot("pr" if isinstance(tally, ClassScores) else None).to_dict())
        assert "007" in text and "<b>" not in text and "$a" not in text
    axis = counted(Confusion(), names, names).plot().layout.xaxis
    assert axis.ticktext == ("&#36;a&#36; &#37;{x}", "007", "1e3", "&lt;b&gt;x&lt;/b&gt;")
    assert axis.tickvals == (0, 1, 2, 3)


def test_a_plot_of_many_classes_or_groups_stays_small():
    for tally in named_tallies([f"name {i}" for i in range(2000)]):
        figure = tally.plot()
        assert "largest of 2,000" in figure.layout.title.subtitle.text
        assert len(figure.to_json()) < 150_000


def test_of_equally_large_classes_the_worst_are_shown():
    names = [f"c{i:02}" for i in range(40)]
    true, pred = names * 2, [*names, *names[:-1], names[0]]
    cm = counted(Confusion(), true, pred)
    assert cm.plot("classes").layout.yaxis.ticktext[0] == "c39 (2)"
    assert "c39" in cm._repr_html_()
    assert "Ties go to the worst" in cm._repr_html_()

    scores = np.eye(40)
    scores[-1, -1], scores[0, -1] = 0, 0.5
    curves = counted(ClassScores(names), names, scores).plot().data
    assert [curve.name[:3] for curve in curves[:-1]] == [*names[:9], "c39"]


def test_an_auc_that_the_bins_cannot_tell_is_shown_by_its_bounds():
    blurred = counted(Scores(), [0, 1], [0.5001, 0.5002])
    assert blurred.plot().data[0].name == "1: AUC 0.0000 to 1.0000"
    assert "0.0000 to 1.0000" in str(blurred.report())
    assert counted(Scores(), [0, 1], [0.4, 0.6]).plot().data[0].name == "1: AUC 1.0000"
