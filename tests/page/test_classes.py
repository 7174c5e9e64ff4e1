"""Class scores and sets of labels, in a browser."""

from monitor import test_class_scores as scores
from monitor import test_label_sets as sets


def test_class_scores(report, write):
    page = report(write(frame=scores.LOG), "--class-scores", "p_*", "--top-k", 2, "--by", "site")
    found = scores.counted(by="site").report()
    overall, headline = found.overall, page.inner_text("#headline").split()
    assert {"top-2", f"{overall.top_k_accuracy:.4f}", f"{overall.roc_auc:.4f}"} <= set(headline)
    assert all(f"{row.roc_auc:.4f}" in page.inner_text("#classes") for row in overall.classes)
    assert all(f"{own.top_k_accuracy:.4f}" in page.inner_text("#groups") for own in found.groups)


def test_sets_of_labels(report, write):
    page = report(write(frame=sets.LOG), "--multilabel", "--time", "ts", "--every", "1h")
    assert f"{sets.counted().report().overall.hamming_loss:.4f}" in page.inner_text("#headline")
    assert "world news" in page.inner_text("#classes")
    assert page.locator("#classes .scroll").bounding_box()["height"] > 100
