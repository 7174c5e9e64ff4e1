"use strict";
// The parts of the page that are text. Users' values only ever go in as text nodes.

const $ = (id) => document.getElementById(id);
const NAMES = { precision: "precision", recall: "recall", f1: "F1" };

// Scores for each class predict nothing, so there ROC AUC stands in for the rates.
const ratesOf = (task) => (task === "class_scores" ? { roc_auc: "ROC AUC" } : NAMES);

const rate = (value) => (Number.isFinite(value) ? value.toFixed(4) : "n/a");
const percent = (value) => (Number.isFinite(value) ? `${(100 * value).toFixed(1)}%` : "n/a");
const range = (ends) => (ends ? `${ends[0].toFixed(3)}–${ends[1].toFixed(3)}` : "n/a");
const amount = (value) =>
  value > 0 && value < 0.1
    ? value.toPrecision(2)
    : value.toLocaleString("en", { maximumFractionDigits: 1 });
const counted = (number, noun) => `${amount(number)} ${noun}${number === 1 ? "" : "s"}`;
const moment = (iso) => `${iso.slice(0, 10)} ${iso.slice(11, 19)} UTC`;
const ESCAPES = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };
const visible = (text) =>
  text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, (c) => ESCAPES[c] ?? `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);

// Parts that are rebuilt would lose the reader's selection and hover, so only news is drawn.
const drawn = new Map();
function changed(part, ...inputs) {
  const now = JSON.stringify(inputs);
  return drawn.get(part) !== now && Boolean(drawn.set(part, now));
}

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function setText(id, text) {
  if ($(id).textContent !== (text ?? "")) $(id).textContent = text ?? "";
  $(id).hidden = !text;
}

function fill(id, children) {
  if (changed(id, children.map((child) => child.outerHTML))) $(id).replaceChildren(...children);
}

function fillTable(id, names, headings, rows) {
  const barred = [headings.includes("F1") ? "F1" : "ROC AUC", "coverage"];
  const head = [...names.map((name) => nameCell("th", name)), ...headings.map((text) => element("th", barred.includes(text) ? "bar" : "", text))];
  fill(id, [element("thead", "", element("tr", "", ...head)), element("tbody", "", ...rows)]);
}

function nameCell(tag, name) {
  const cell = element(tag, name === null ? "name missing" : "name", visible(name ?? "(missing)"));
  cell.title = cell.textContent;
  return cell;
}

function figureCells(row, keys) {
  const cells = keys.map((key) => element("td", "", rate(row[key])));
  cells.at(-1).className = "bar";
  cells.at(-1).style.setProperty("--share", row[keys.at(-1)] ?? 0);
  return cells;
}

const skippedRows = (summary) => Object.values(summary.skipped).reduce((sum, rows) => sum + rows, 0);

function drawStatus({ summary, note, scope }) {
  const parts = [counted(summary.events, summary.join || summary.estimate ? "labelled event" : "event")];
  if (summary.window) parts.push(`${amount(summary.overall.total)} in view`, summary.window);
  else if (summary.overall.total !== summary.events) parts.push(`total weight ${amount(summary.overall.total)}`);
  if (skippedRows(summary)) parts.push(`${counted(skippedRows(summary), "row")} skipped`);
  if (summary.ignored) parts.push(`${counted(summary.ignored, "row")} ignored`);
  if (summary.time) {
    parts.push(summary.caught_up ? "caught up" : "catching up", `${summary.time.slice(11, 19)} UTC`);
  }
  setText("status", parts.join(" · "));
  setText("note", note);
  fill("scope", scope.map((text) => element("p", "", visible(text))));
  $("scope").hidden = !scope.length;
  setText("problem", summary.problem);
}

function drawAlerts({ summary, alerts, counts }) {
  const firing = summary.rules.some((rule) => rule.state === "firing");
  document.title = firing ? "Firing · streamtally" : "streamtally";
  $("alerts").hidden = !summary.rules.length;
  $("alerts").classList.toggle("firing", firing);
  const badge = ({ rule, state }) => element("span", `rule ${state}`, `${rule} · ${state.replace("_", " ")}`);
  fill("rules", summary.rules.map(badge));
  const shown = alerts.length < counts.alerts ? `; ${alerts.length} shown` : "";
  setText("alerts-note", counts.alerts > 1 ? `${amount(counts.firing)} open, ${amount(counts.alerts - counts.firing)} over${shown}` : "");
  const item = ({ resolved_event: resolved, dormant, text, time }) =>
    element("li", resolved === null && !dormant ? "" : "resolved", time ? element("small", "", moment(time)) : "", text);
  fill("firings", alerts.map(item));
}

function card(className, title, figure, ...notes) {
  const small = (text) => element("small", "", text);
  return element("div", `card ${className}`, title, element("b", "", figure), ...notes.map(small));
}

const hasAreas = ({ classes }) => classes.some((row) => "roc_auc" in row);

function drawHeadline({ summary, counts, live, task, charts: { trend } }) {
  const { overall, pos_label: positive } = summary;
  const average = positive === null ? "macro " : "";
  const cards = Object.entries(ratesOf(task)).map(([key, name]) =>
    card(key, average + name, rate(overall[key]), ...(key in overall.intervals ? [`95%: ${range(overall.intervals[key])}`] : [])),
  );
  if (overall.why_no_interval) cards.push(card("", "95% interval", "none", overall.why_no_interval));
  const predicted = task !== "class_scores";
  if (summary.window && trend.first_event === 0) {
    cards.push(card("all-time", `all-time ${average}F1`, rate(trend.points.at(-1).so_far), "without the window"));
  }
  if (predicted && summary.beta !== null) cards.push(card("", `${average}F${summary.beta}`, rate(overall.fbeta)));
  const of = positive === null ? `in ${amount(counts.classes)} class${counts.classes === 1 ? "" : "es"}` : `labelled ${visible(positive)}`;
  if (predicted) cards.push(card("", task === "multilabel" ? "exact match" : "accuracy", rate(overall.accuracy), `of ${amount(overall.total)}`));
  else cards.push(card("", "macro average precision", rate(overall.average_precision)));
  if (task === "multilabel") cards.push(card("", "Hamming loss", rate(overall.hamming_loss)));
  if (predicted && hasAreas(overall)) cards.push(card("", "macro ROC AUC", rate(overall.roc_auc)));
  if (summary.top_k) cards.push(card("", `top-${summary.top_k} accuracy`, rate(overall.top_k_accuracy)));
  cards.push(card("", "support", amount(overall.support), of));
  const { estimate, join } = summary;
  if (!counts.classes) cards.length = 0;
  if (join?.predictions) {
    cards.splice(3, 0, card("", "coverage", covered(overall.coverage), "of the predictions in view"));
  }
  // With no label at all, the estimate is all that there is to show.
  for (const key of estimate?.total ? (counts.classes ? ["f1"] : ["f1", "recall", "precision"]) : []) {
    const guess = card("estimated", `estimated ${NAMES[key]}`, rate(estimate[key]), `95%: ${range(estimate.bands[key])}`, "not observed");
    cards.splice(counts.classes ? 3 : 0, 0, guess);
  }
  fill("headline", cards);
  $("empty").hidden = cards.length > 0;
  const none = live ? "Waiting for the first event." : "The input holds no events.";
  setText("empty-note", overall.total ? "No event in view has a label, true or predicted." : summary.events ? "Events were counted, but none is in view." : none);
}

const worstOf = (shown, all, by) => (shown < all ? `The worst ${shown} of ${amount(all)}, by ${by}.` : `Worst ${by} first.`);

function drawTables({ summary: { groups, overall, beta, ungrouped, windows, top_k: k }, counts, task }) {
  const [keys, rates] = [Object.keys(ratesOf(task)), Object.values(ratesOf(task))];
  const byBeta = beta !== null && task !== "class_scores";
  const line = (className, names, row, more) =>
    element("tr", className, ...names.map((name) => nameCell("td", name)), ...figureCells(row, keys), ...more.map((text) => element("td", "", text)));
  setText("classes-note", worstOf(overall.classes.length, counts.classes, rates.at(-1)));
  const areas = task !== "class_scores" && hasAreas(overall);
  const ofClass = (row) => line("", [row.label], row, [...(areas ? [rate(row.roc_auc)] : []), amount(row.support)]);
  fillTable("classes", ["label"], [...rates, ...(areas ? ["ROC AUC"] : []), "support"], overall.classes.map(ofClass));

  $("by-window").hidden = !windows.length;
  const ofWindow = (own) => line("", [own.window + (own.partial ? " (filling)" : "")], own, [range(own.intervals.f1), amount(own.support), amount(own.total)]);
  fillTable("windows", ["last"], [...rates, "95% interval", "support", "total"], windows.map(ofWindow));

  $("by-group").hidden = !groups.length;
  if (!groups.length) return;
  const notes = [worstOf(groups.length, counts.groups, byBeta ? `F${beta}` : rates.at(-1))];
  if (groups.some((group) => group.firing)) notes.push("Red groups have an open alert.");
  if (ungrouped) notes.push(`Groups are partial: ${amount(ungrouped)} came after the limit on groups.`);
  setText("groups-note", notes.join(" "));
  const more = [
    ...("f1" in overall.intervals ? [["95% interval", (group) => range(group.intervals.f1)]] : []),
    ...(byBeta ? [[`F${beta}`, (group) => rate(group.fbeta)]] : []),
    ...(areas ? [["ROC AUC", (group) => rate(group.roc_auc)]] : []),
    ...(k ? [[`top-${k}`, (group) => rate(group.top_k_accuracy)]] : []),
    ["support", (group) => amount(group.support)],
    ...("coverage" in overall ? [["labelled share", (group) => covered(group.coverage)]] : []),
    ...(overall.average === "macro" ? [] : [["total", (group) => amount(group.total)]]),
  ];
  const row = (group) => line(group.firing ? "firing" : "", group.key.map(([, value]) => value), group, more.map(([, read]) => read(group)));
  fillTable("groups", groups[0].key.map(([column]) => column), [...rates, ...more.map(([heading]) => heading)], groups.map(row));
}

function drawComparison({ comparison }) {
  $("comparison").hidden = !comparison;
  if (!comparison) return;
  setText("comparison-note", `${comparison.note[0].toUpperCase()}${comparison.note.slice(1)}.`);
  const row = ([name, ...cells]) => element("tr", "", nameCell("td", name), ...cells.map((text) => element("td", "", text)));
  fillTable("compared", ["metric"], comparison.head.slice(1), comparison.rows.map(row));
}

function drawInput({ summary, cautions, lag_unit: unit }) {
  const pairs = [["events", summary.events], ["skipped rows", skippedRows(summary)]];
  if (summary.window) pairs.push(["too late for the window", summary.too_old]);
  if (summary.ignored) pairs.push(["ignored rows", summary.ignored]);
  if (summary.gaps) pairs.push(["offsets lost", summary.gaps]);
  if (Number.isFinite(summary.lag)) pairs.push([`lag in ${unit}`, summary.lag]);
  fill("input", pairs.map(([name, value]) => element("div", "", element("dt", "", name), element("dd", "", amount(value)))));
  fill("cautions", cautions.map((text) => element("li", "", visible(text))));
}
