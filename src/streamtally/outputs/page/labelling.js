// How far the labels have come, and the estimate for the predictions that have none.

const JOIN_COUNTS = {
  pending: "pending",
  expired: "expired",
  late: "labels too late",
  unmatched: "labels with no prediction",
  overdue: "rows overdue",
  duplicates: "repeated labels",
  conflicts: "conflicting labels",
  repeated_predictions: "repeated predictions",
};

// Never 100% unless it is.
const covered = (share) => percent(share !== null && share < 1 ? Math.min(share, 0.999) : share);
const textCells = (texts, className = "") => texts.map((text) => element("td", className, text));
const readout = (name, text) => element("div", "", element("dt", "", name), element("dd", "", text));

function coverageCell(share) {
  const cell = element("td", "bar", covered(share).padStart(6, "\u2007")); // as wide as a digit
  cell.style.setProperty("--share", share ?? 0);
  return cell;
}

function drawCoverage({ summary: { join }, counts }) {
  $("labels").hidden = !join;
  if (!join) return;
  const part = join.classes.length < counts.predicted ? ` The ${join.classes.length} least covered classes are shown.` : "";
  setText("labels-note", `Realised figures describe only the predictions that have a label. The counts are of all time, and the table is of what is in view.${part}`);
  const others = Object.entries(JOIN_COUNTS).map(([key, name]) => readout(name, amount(join[key])));
  fill("join", [readout("all-time coverage", covered(join.coverage)), readout("predictions", amount(join.predictions)), ...others]);
  const row = ({ label, predictions, labelled, coverage }) =>
    element("tr", "", nameCell("td", label), ...textCells([predictions, labelled].map(amount)), coverageCell(coverage));
  fillTable("class-coverage", ["predicted"], ["predictions", "labelled", "coverage"], join.classes.map(row));
}

function drawEstimate({ summary: { estimate, overall } }) {
  $("estimate").hidden = !estimate;
  if (!estimate) return;
  const of = estimate.unlabelled
    ? `${amount(estimate.unlabelled.total)} of ${counted(estimate.total, "prediction")} have no label; the others count as labelled`
    : `all of ${counted(estimate.total, "prediction")}`;
  setText("estimate-note", `Expected from the scores, not observed: ${of}. It follows a shift in the inputs, and cannot see a change in what they mean.`);
  const row = ([key, name]) =>
    element("tr", "", nameCell("td", name), ...textCells([rate(overall[key])]), ...textCells([rate(estimate[key]), range(estimate.bands[key])], "guess"));
  fillTable("estimated", ["metric"], ["realised", "estimated", "95% band"], Object.entries(NAMES).map(row));
}

// Periods and groups, those with no label at all among them.
function drawParts(id, { names, rows, left_out: leftOut }, { join, estimate }, note) {
  $(`${id}-section`).hidden = !rows.length;
  if (!rows.length) return;
  setText(`${id}-note`, leftOut ? `${note} ${amount(leftOut)} more are not shown.` : note);
  const state = join && "open" in rows[0];
  const pairs = Object.entries(NAMES).flatMap(([key, name]) => [
    [`realised ${name}`, (row) => textCells([rate(row.realised[key])])],
    ...(estimate ? [[`estimated ${name}`, (row) => textCells([rate(row.estimated[key])], "guess")]] : []),
  ]);
  const columns = [
    ...(state ? [["state", (row) => textCells([row.open ? "open" : "closed"], row.open ? "open" : "")]] : []),
    ["predictions", (row) => textCells([amount(row.predictions)])],
    ...(join ? [["coverage", (row) => [coverageCell(row.coverage)]]] : []),
    ...pairs,
  ];
  const line = (row) => element("tr", "", ...row.names.map((name) => nameCell("td", name)), ...columns.flatMap(([, cells]) => cells(row)));
  fillTable(id, names, columns.map(([heading]) => heading), rows.map(line));
}

function drawLabelling(data) {
  const { summary, labelling } = data;
  $("labelling").hidden = !summary.join && !summary.estimate;
  drawCoverage(data);
  drawEstimate(data);
  const open = summary.join ? " An open period is younger than the wait, and may still get labels." : "";
  drawParts("label-periods", labelling.periods, summary, `Newest first.${open}`);
  drawParts("label-groups", labelling.groups, summary, summary.estimate ? "Lowest estimated F1 first." : "Least covered first.");
}
