// The top of the page: what it is of, the state of the input, and the alerts.

import { $, element, fill, readout, setText } from "./dom.js";
import { drawTable } from "./table.js";

let announced = new Set();

// Tells a screen reader of each piece of bad news, once.
export function announce(news, allClear) {
  const fresh = news.filter((text) => !announced.has(text));
  if (fresh.length) setText("announcer", fresh.slice(0, 3).join(" "));
  else if (announced.size && !news.length) setText("announcer", allClear);
  announced = new Set(news);
}

const FAILED = { text: "Failed", tone: "bad", reason: "" };

export function drawStanding({ standing, monitor, marks, tables, note }) {
  const state = monitor?.failure ? FAILED : standing.state;
  const title = standing.title === "streamtally" ? monitor?.name || standing.title : standing.title;
  document.title = state?.tone === "bad" ? `${state.text} · ${title}` : title;
  $("back").hidden = !monitor?.several;
  setText("title", title);
  setText("source", standing.source);
  setText("state", state?.text);
  setText("reason", state?.text === "Outage" ? "" : state?.reason);
  $("state").className = `badge ${state?.tone}`;
  $("reason").className = state?.tone;
  setText("note", note);
  fill("facts", standing.facts.map(readout));
  fill(
    "cautions",
    standing.cautions.map((text) => element("li", "", text)),
  );

  const open = marks.filter((mark) => mark.open);
  $("alerting").hidden = !standing.rules.length;
  $("alerting").classList.toggle("firing", open.length > 0);
  const badge = (own) =>
    element("span", `rule ${own.state}`, `${own.rule} · ${own.state.replace("_", " ")}`);
  fill("rules", standing.rules.map(badge));
  drawTable("alerts", tables.alerts && { ...tables.alerts, title: "" });
  announce(
    open.map(({ text }) => `Firing: ${text}.`),
    "No alert is firing.",
  );
}
