// The threshold slider, and the curves on which it moves a point.

let scores = null;
let chosen = null; // the threshold that the reader set, which outlasts new data

// Whether the slider moves in even steps. If not, it moves from one known threshold to the next.
const even = () => scores.probability && scores.thresholds.length > 1000;

function place() {
  const at = scores.thresholds.findIndex((threshold) => threshold >= chosen);
  return at < 0 ? scores.thresholds.length - 1 : at;
}

function ratesAt(at, beta) {
  const tp = scores.tp[at];
  const fp = scores.fp[at];
  const square = beta >= 0 ? beta ** 2 : NaN;
  return {
    precision: tp / (tp + fp),
    recall: tp / scores.positives,
    fbeta: ((1 + square) * tp) / (square * scores.positives + tp + fp),
    fpr: fp / scores.negatives,
    flagged: (tp + fp) / (scores.positives + scores.negatives),
  };
}

function drawThreshold() {
  const at = place();
  const beta = $("beta").valueAsNumber;
  const all = scores.thresholds.map((_, each) => ratesAt(each, beta));
  const now = all[at];
  $("threshold").value = even() ? scores.thresholds[at] : at;
  $("threshold-value").textContent = scores.thresholds[at];
  for (const name of ["precision", "recall", "fbeta"]) $(`at-${name}`).textContent = rate(now[name]);
  $("fbeta-name").textContent = beta >= 0 ? `F${beta}` : "F-beta";
  $("threshold").ariaValueText = scores.thresholds[at];
  $("at-flagged").textContent = percent(now.flagged);

  const series = (name, label, tint) => line(scores.thresholds, all.map((each) => each[name]), label, tint);
  const traces = [series("precision", "precision", "precision"), series("recall", "recall", "recall"), series("fbeta", "F-beta", "f1")];
  const shapes = [upright(scores.thresholds[at], "text")];
  plot("trade-off", traces, { title: "threshold" }, SHARE, { shapes, hovermode: "x unified" });

  const { tp, fp } = scores.curve;
  const recall = tp.map((hits) => hits / scores.positives);
  const dot = (x, y) => ({ x: [x], y: [y], mode: "markers", marker: { color: colour("text"), size: 9 }, hoverinfo: "skip" });
  const precision = tp.map((hits, i) => hits / (hits + fp[i]));
  plot(
    "pr",
    [line(recall, precision, "precision", "precision"), dot(now.recall, now.precision)],
    { ...SHARE, title: "recall" },
    { ...SHARE, title: "precision" },
  );
  plot(
    "roc",
    [diagonal(), line(fp.map((w) => w / scores.negatives), recall, "recall", "recall"), dot(now.fpr, now.recall)],
    { ...SHARE, title: "false positive rate" },
    { ...SHARE, title: "recall" },
  );
}

const diagonal = () => ({ ...line([0, 1], [0, 1], "", "muted", { dash: "dot", width: 1 }), mode: "lines", hoverinfo: "skip", hovertemplate: null });

function drawScores({ charts, summary }) {
  scores = charts.scores;
  $("scores").hidden = !scores;
  if (!scores || !changed("scores", scores)) return;
  if (chosen === null) $("beta").value = summary.beta ?? 1;
  chosen ??= summary.threshold ?? (scores.probability ? 0.5 : 0);
  const { roc_auc: auc, roc_auc_bounds: bounds, average_precision: average } = summary.overall;
  const within = bounds && bounds[1] - bounds[0] > 0.001 ? ` (between ${rate(bounds[0])} and ${rate(bounds[1])})` : "";
  setText("scores-note", `ROC AUC ${rate(auc)}${within} · average precision ${rate(average)}`);
  const last = scores.thresholds.length - 1;
  Object.assign($("threshold"), even() ? { min: 0, max: 1, step: 0.001 } : { min: 0, max: last, step: 1 });
  $("calibrated").hidden = !scores.calibration;
  if (scores.calibration) {
    const [seen, said] = scores.calibration;
    const traces = [diagonal(), line(said, seen, "positive", "f1")];
    plot("calibration", traces, { ...SHARE, title: "mean score" }, { ...SHARE, title: "share positive" });
  }
  drawThreshold();
}

$("threshold").addEventListener("input", ({ target }) => {
  chosen = even() ? target.valueAsNumber : scores.thresholds[target.valueAsNumber];
  drawThreshold();
});
$("beta").addEventListener("input", drawThreshold);
$("best").addEventListener("click", () => {
  const values = scores.thresholds.map((_, at) => ratesAt(at, $("beta").valueAsNumber).fbeta || 0);
  const best = Math.max(...values);
  if (best > 0) chosen = scores.thresholds[values.lastIndexOf(best)];
  drawThreshold();
});
