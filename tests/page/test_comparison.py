"""The challenger on the page, in Chromium."""

from sklearn.metrics import f1_score

from .reading import layouts, texts


def test_the_page_compares_the_two_models(report, write, log):
    log["<b>new"] = log.y_true
    page = report(write(frame=log), "--challenger", "<b>new")
    assert "The challenger '<b>new' is better than the champion." in page.inner_text("#verdict")
    f1 = f1_score(log.y_true, log.y_pred)
    for _ in layouts(page):
        row = texts(page, "#comparison tbody tr:nth-child(3) td")
        assert row[:4] == ["F1", f"{f1:.4f}", "1.0000", f"{1 - f1:+.4f}"]
