// One group, slice or class: its figures, its trend, its confusions and its examples.

import { ask, choice, choose, query, queryWith } from "./address.js";
import { $, drawn, fill, readout, setText } from "./dom.js";
import { Feed } from "./feed.js";
import { FORMATS } from "./format.js";
import { drawTable } from "./table.js";
import { drawTrend } from "./trend.js";

let partOf = null; // the data and the alerts that it was last drawn from
const partFeed = new Feed("trend.json", {
  rest: 10_000,
  ease: 50,
  onChange: () => drawPart(...partOf),
});

// A slice's condition on a number is a range: "[10, 20)", ">=20" or "<10".
function satisfies(value, condition) {
  if (value === condition || value === null || condition === null) return value === condition;
  const [, low, high] =
    condition.match(/^\[(.+), (.+)\)$/) ?? condition.match(/^(?:>=(.+)|<(.+))$/) ?? [];
  return (
    Boolean(low ?? high) &&
    Number(value) >= Number(low ?? -Infinity) &&
    Number(value) < Number(high ?? Infinity)
  );
}

function examplesOf({ key = {}, label }, examples) {
  const place = (column) => examples.columns.findIndex(([name], at) => at > 1 && name === column);
  const belongs = ({ cells }) =>
    (label === undefined || cells.slice(0, 2).includes(label)) &&
    Object.entries(key).every(
      ([column, value]) => place(column) > 0 && satisfies(cells[place(column)], value),
    );
  const rows = examples?.rows.filter(belongs) ?? [];
  return rows.length ? { ...examples, note: "The kept examples that belong to it.", rows } : null;
}

const conditionsOf = (key) => {
  const others = query()
    .getAll("where")
    .filter((own) => !(own.split("=")[0] in key));
  return [...others, ...Object.entries(key).map(([column, value]) => `${column}=${value ?? ""}`)];
};
const isGrouped = (key, data) =>
  Object.keys(key).every((column) => data.summary.by.includes(column));

function chartOf({ title, key = {}, label }, data) {
  if (!data.live) {
    const { chart, figures } = data.part_trends;
    const own = figures && Object.hasOwn(figures, title) && Object.entries(figures[title]);
    if (!own) return null;
    const known = chart.points.filter((point) => chart.axis !== "time" || point.from);
    const filled = (point) => own.map(([name, values]) => [name, values[known.indexOf(point)]]);
    const points = chart.points.map((point) => ({
      ...point,
      ...Object.fromEntries(filled(point)),
    }));
    return { ...chart, points };
  }
  const fromHistory = data.history && !data.history.young && isGrouped(key, data);
  const asked = fromHistory
    ? { ...data.history.chart, where: conditionsOf(key) }
    : { key: JSON.stringify(key) };
  partFeed.follow(queryWith({ ...asked, label, baseline: null }));
  return partFeed.error?.final ? null : partFeed.answer;
}

export function openPart(part) {
  choose({ part: part.title });
  drawPart(...partOf);
}

function findPart(data) {
  for (const { columns, rows } of Object.values(data.tables)) {
    const row = rows.find(({ part }) => part?.title === choice("part"));
    if (row) return { columns, ...row };
  }
  return null;
}

export function drawPart(data, alerts) {
  partOf = [data, alerts];
  const row = choice("part") && findPart(data);
  if (!row) {
    partFeed.follow(null);
    $("part").close();
    return;
  }
  const { part, columns, cells } = row;
  const { key = {}, confusions } = part;
  if (!$("part").open) {
    $("part").showModal();
    drawn.delete("part-trend");
  }
  setText("part-title", part.title);
  const figures = columns.flatMap(([name, kind], at) =>
    kind === "name" || kind === "text" ? [] : [readout({ name, value: FORMATS[kind](cells[at]) })],
  );
  fill("part-figures", figures);
  $("part-only").hidden = !(data.live && part.key && isGrouped(key, data));
  $("part-only").onclick = () => {
    choose({ part: null });
    ask({ where: conditionsOf(key) });
  };

  const chart = chartOf(part, data);
  if (chart?.points.length) {
    const isOwn = (alert) => part.key && JSON.stringify(alert.key) === JSON.stringify(key);
    const own = alerts.filter(isOwn).map((alert) => ({ ...alert, key: {} }));
    drawTrend("part-trend", chart, { alerts: own, zone: data.zone, live: data.live });
  } else {
    $("part-trend").hidden = true;
    setText("part-trend-title", "Over time");
    setText(
      "part-trend-note",
      chart === undefined ? "Asking the monitor…" : "No trend is kept for it.",
    );
  }

  const headings = [
    ["true", "name"],
    ["predicted", "name"],
    ["events", "amount"],
  ];
  const rows = confusions?.map((own) => ({ cells: own }));
  drawTable(
    "part-confusions",
    rows?.length && { title: "Confusions", note: "", columns: headings, rows },
  );
  const examples = examplesOf(part, data.tables.examples);
  drawTable("part-examples", examples);
  const none = data.tables.examples
    ? "None of the kept examples belongs to it."
    : "No examples are kept: see --examples.";
  setText("part-note", examples ? "" : none);
}

const closePart = () => {
  choose({ part: null });
  drawPart(...partOf);
};
$("part-close").addEventListener("click", closePart);
$("part").addEventListener("cancel", closePart);
