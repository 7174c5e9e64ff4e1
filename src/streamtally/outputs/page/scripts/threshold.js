// The threshold's controls (a box, a slider and a target), and the curves that show it.

import { choice, choose } from "./address.js";
import { $, changed, fill, paragraph, setText } from "./dom.js";
import { amount, percent, rate } from "./format.js";
import { colour, line, plot, SHARE, upright } from "./plot.js";

let tuned = null; // the data that the controls work on

const chosenNumber = (name) => (choice(name) === null ? null : Number(choice(name)));
const chosenBeta = () => chosenNumber("beta") ?? tuned.summary.beta ?? 1;
// Whether the slider moves in even steps. If not, it moves from one known threshold to the next.
const isEven = ({ probability, thresholds }) => probability && thresholds.length > 1000;

function ratesByThreshold({ tp, fp, positives, negatives }, beta) {
  const square = beta >= 0 ? beta ** 2 : Number.NaN;
  return tp.map((hits, at) => ({
    precision: hits / (hits + fp[at]),
    recall: hits / positives,
    fbeta: ((1 + square) * hits) / (square * positives + hits + fp[at]),
    fpr: fp[at] / negatives,
    flagged: (hits + fp[at]) / (positives + negatives),
  }));
}

// The index of the chosen threshold, and a note on it. A target is compared with the exact figure,
// never the rounded one.
function placeOf(scores, all) {
  const [target, aim] = [
    chosenNumber("target"),
    choice("aim") === "recall" ? "recall" : "precision",
  ];
  let note = "";
  if (target !== null) {
    const meets = (each) => each[aim] >= target;
    const at = aim === "recall" ? all.findLastIndex(meets) : all.findIndex(meets);
    const other = aim === "recall" ? "highest" : "lowest";
    if (at >= 0) return [at, `This is the ${other} threshold whose ${aim} is at least ${target}.`];
    note = `No threshold reaches a ${aim} of ${target}.`;
  }
  const typed = chosenNumber("threshold");
  const wanted = typed ?? tuned.summary.threshold ?? (scores.probability ? 0.5 : 0);
  const next = scores.thresholds.findIndex((threshold) => threshold >= wanted);
  const at = next < 0 ? scores.thresholds.length - 1 : next;
  const moved = typed !== null && typed !== scores.thresholds[at];
  return [
    at,
    note || (moved ? `The next threshold that is known is ${scores.thresholds[at]}.` : ""),
  ];
}

const diagonal = () => ({
  ...line([0, 1], [0, 1], "", "muted", { dash: "dot", width: 1 }),
  mode: "lines",
  hoverinfo: "skip",
  hovertemplate: null,
});

function drawCurves(scores, all, at) {
  const { thresholds, curve, calibration, cost } = scores;
  $("calibration").parentElement.hidden = !calibration;
  $("cost-curve").parentElement.hidden = !cost.length;
  const byThreshold = { shapes: [upright(thresholds[at], "text")], hovermode: "x unified" };
  const of = (name, label, tint) =>
    line(
      thresholds,
      all.map((each) => each[name]),
      label,
      tint,
    );
  const rates = [
    of("precision", "precision", "precision"),
    of("recall", "recall", "recall"),
    of("fbeta", "F-beta", "f"),
  ];
  plot("trade-off", rates, { title: "threshold" }, SHARE, byThreshold);
  if (cost.length) {
    const trace = { ...line(thresholds, cost, "cost", "text"), hovertemplate: "%{y:,.2f}" };
    plot("cost-curve", [trace], { title: "threshold" }, { rangemode: "tozero" }, byThreshold);
  }

  const share = (title) => ({ ...SHARE, title });
  const marker = { color: colour("text"), size: 9 };
  const dot = (x, y) => ({ x: [x], y: [y], mode: "markers", marker, hoverinfo: "skip" });
  const recall = curve.tp.map((hits) => hits / scores.positives);
  const precision = curve.tp.map((hits, i) => hits / (hits + curve.fp[i]));
  const fpr = curve.fp.map((weight) => weight / scores.negatives);
  const pr = [
    line(recall, precision, "precision", "precision"),
    dot(all[at].recall, all[at].precision),
  ];
  plot("pr", pr, share("recall"), share("precision"));
  const roc = [diagonal(), line(fpr, recall, "recall", "recall"), dot(all[at].fpr, all[at].recall)];
  plot("roc", roc, share("false positive rate"), share("recall"));
  if (calibration) {
    const traces = [diagonal(), line(calibration[1], calibration[0], "positive", "f")];
    plot("calibration", traces, share("mean score"), share("share positive"));
  }
}

function drawThreshold() {
  const [{ scores }, beta] = [tuned, chosenBeta()];
  const all = ratesByThreshold(scores, beta);
  const [at, note] = placeOf(scores, all);
  const threshold = scores.thresholds[at];
  const values = {
    threshold,
    beta,
    target: choice("target") ?? "",
    aim: choice("aim") ?? "precision",
  };
  for (const [id, value] of Object.entries(values)) {
    if (document.activeElement !== $(id)) $(id).value = value;
  }
  const last = scores.thresholds.length - 1;
  Object.assign(
    $("slider"),
    isEven(scores) ? { min: 0, max: 1, step: 0.001 } : { min: 0, max: last, step: 1 },
  );
  Object.assign($("slider"), { value: isEven(scores) ? threshold : at, ariaValueText: threshold });
  setText("aim-note", note);
  setText("threshold-value", String(threshold));
  for (const name of ["precision", "recall", "fbeta"]) setText(`at-${name}`, rate(all[at][name]));
  setText("fbeta-name", beta >= 0 ? `F${beta}` : "F-beta");
  setText("at-flagged", percent(all[at].flagged));
  setText("at-cost", amount(scores.cost[at]));
  for (const each of [$("at-cost").parentElement, $("cheapest")]) each.hidden = !scores.cost.length;
  if (changed("curves", scores, beta, at)) drawCurves(scores, all, at);
}

export function drawScores(data) {
  tuned = data;
  $("scores").hidden = !data.scores && !data.cost.length;
  $("tuning").hidden = !data.scores;
  fill("cost", data.cost.map(paragraph));
  setText(
    "scores-note",
    data.scores && `${data.scores_note} A threshold set here changes only this section.`,
  );
  if (data.scores) drawThreshold();
}

function tune(id, event, choices) {
  $(id).addEventListener(event, () => {
    choose(choices($(id), tuned.scores));
    drawThreshold();
  });
}

const fixedAt = (threshold) => ({ threshold, target: null });
function highest(values, { thresholds }) {
  const at = values.lastIndexOf(Math.max(...values.filter(Number.isFinite)));
  return at < 0 ? {} : fixedAt(thresholds[at]);
}

tune("threshold", "input", ({ value }) => fixedAt(value));
tune("slider", "input", ({ value }, scores) =>
  fixedAt(isEven(scores) ? value : scores.thresholds[value]),
);
for (const id of ["beta", "target", "aim"]) tune(id, "input", ({ value }) => ({ [id]: value }));
tune("cheapest", "click", (_, scores) =>
  highest(
    scores.cost.map((cost) => -cost),
    scores,
  ),
);
tune("best", "click", (_, scores) => {
  const values = ratesByThreshold(scores, chosenBeta()).map(({ fbeta }) => fbeta || Number.NaN);
  return highest(values, scores);
});
