"use strict";
// The parts of the page that are text. Users' values only ever go in as text nodes.

const $ = (id) => document.getElementById(id);
const NAMES = { precision: "precision", recall: "recall", f1: "F1" };

const rate = (value) => (Number.isFinite(value) ? value.toFixed(4) : "n/a");
const percent = (value) => (Number.isFinite(value) ? `${(100 * value).toFixed(1)}%` : "n/a");
const range = (ends) => (ends ? `${ends[0].toFixed(3)} to ${ends[1].toFixed(3)}` : "n/a");
const amount = (value) =>
  value > 0 && value < 0.1
    ? value.toPrecision(2)
    : value.toLocaleString("en", { maximumFractionDigits: 1 });
const visible = (text) =>
  text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function setText(id, text) {
  $(id).textContent = text ?? "";
  $(id).hidden = !text;
}

function fillTable(id, headings, rows) {
  const line = (tag, cells) => {
    const made = element("tr", "", ...cells.map((cell) => element(tag, "", visible(cell))));
    made.firstChild.title = visible(cells[0]);
    return made;
  };
  $(id).replaceChildren(
    element("thead", "", line("th", headings)),
    element("tbody", "", ...rows.map((row) => line("td", row))),
  );
}

function fillList(id, pairs) {
  const pair = ([name, value]) => element("div", "", element("dt", "", name), element("dd", "", value));
  $(id).replaceChildren(...pairs.map(pair));
}

function drawStatus({ summary, note }) {
  const parts = [`${amount(summary.events)} events`];
  if (summary.window) parts.push(`${amount(summary.overall.total)} in view (${summary.window})`);
  if (summary.time) {
    parts.push(summary.caught_up ? "caught up" : "catching up", `${summary.time.slice(11, 19)} UTC`);
  }
  setText("status", parts.join(" · "));
  setText("note", note);
  setText("problem", summary.problem);
}

function drawAlerts({ summary, alerts }) {
  const firing = summary.rules.some((rule) => rule.state === "firing");
  document.title = firing ? "Firing · streamtally" : "streamtally";
  $("alerts").hidden = !summary.rules.length;
  $("alerts").classList.toggle("firing", firing);
  const badge = ({ rule, state }) => element("span", `rule ${state}`, `${rule}: ${state.replace("_", " ")}`);
  $("rules").replaceChildren(...summary.rules.map(badge));
  const item = (alert) => element("li", alert.resolved_event === null ? "" : "resolved", alert.text);
  $("firings").replaceChildren(...alerts.map(item));
}

function card(className, title, figure, ...notes) {
  const small = (text) => element("small", "", text);
  return element("div", `card ${className}`, title, element("b", "", figure), ...notes.map(small));
}

function drawHeadline({ summary, counts }) {
  const { overall, pos_label: positive } = summary;
  const cards = Object.entries(NAMES).map(([key, name]) =>
    card(key, name, rate(overall[key]), `95% interval ${range(overall.intervals[key])}`),
  );
  if (summary.beta !== null) cards.push(card("", `F${summary.beta}`, rate(overall.fbeta)));
  const of = positive === null ? `macro average of ${amount(counts.classes)} classes` : `with the true label ${visible(positive)}`;
  cards.push(card("", "support", amount(overall.support), of, `accuracy ${rate(overall.accuracy)}`));
  $("headline").replaceChildren(...(counts.classes ? cards : []));
  $("empty").hidden = counts.classes > 0;
}

const worstOf = (shown, all) => (shown < all ? `The worst ${shown} of ${amount(all)}.` : "Worst first.");
const figures = (row) => [...Object.keys(NAMES).map((key) => rate(row[key])), amount(row.support)];

function drawTables({ summary, counts }) {
  const { groups, overall } = summary;
  const headings = [...Object.values(NAMES), "support"];
  setText("classes-note", worstOf(overall.classes.length, counts.classes));
  fillTable("classes", ["label", ...headings], overall.classes.map((row) => [row.label, ...figures(row)]));
  $("by-group").hidden = !groups.length;
  if (!groups.length) return;
  const partial = summary.ungrouped ? ` Groups are partial: ${amount(summary.ungrouped)} came after the limit on groups.` : "";
  setText("groups-note", worstOf(groups.length, counts.groups) + partial);
  const name = (group) => group.key.map(([, value]) => value ?? "(missing)").join(", ");
  fillTable(
    "groups",
    [groups[0].key.map(([column]) => column).join(", "), ...headings, "F1 95% interval", "total"],
    groups.map((group) => [name(group), ...figures(group), range(group.intervals.f1), amount(group.total)]),
  );
}

function drawInput({ summary, cautions }) {
  const skipped = Object.values(summary.skipped).reduce((sum, rows) => sum + rows, 0);
  const pairs = [["events", summary.events], ["skipped rows", skipped]];
  if (summary.window) pairs.push(["too old", summary.too_old]);
  if (summary.gaps) pairs.push(["offsets lost", summary.gaps]);
  if (Number.isFinite(summary.lag)) pairs.push(["lag", summary.lag]);
  fillList("input", pairs.map(([name, value]) => [name, amount(value)]));
  $("cautions").replaceChildren(...cautions.map((text) => element("li", "", visible(text))));
}
