// The first screen of several monitors.

import { $, element, fill, setText } from "./dom.js";
import { Feed } from "./feed.js";
import { announce } from "./standing.js";
import { fitted } from "./trend.js";

const SVG = "http://www.w3.org/2000/svg";
const sparks = new Map(); // by monitor: its chart, and when it is next due

let listed = [];
let sparking = null; // the monitor whose chart is being asked for. They take turns.
const sparkFeed = new Feed("trend.json", { rest: 60_000, onChange: sparkCame });

function askForSpark() {
  const isDue = ({ name }) => (sparks.get(name)?.due ?? 0) < Date.now();
  const next = !sparking && !document.hidden && listed.find((row) => row.has_events && isDue(row));
  if (!next) return;
  sparking = { name: next.name, started: Date.now() };
  sparkFeed.follow(new URLSearchParams({ monitor: next.name, usual: 1 }));
}

function sparkCame() {
  const { name, started } = sparking;
  const chart = sparkFeed.answer ?? sparks.get(name)?.chart;
  const rest = Math.max(chart ? 30_000 : 3000, 50 * listed.length * (Date.now() - started));
  sparks.set(name, { chart, due: Date.now() + Math.min(rest, 300_000) });
  sparkFeed.follow(null);
  sparking = null;
  drawOverview({ monitors: listed });
}

function sparkline(chart) {
  const svg = document.createElementNS(SVG, "svg");
  const points = chart?.points ?? [];
  if (points.length < 2) return svg;
  const [low, high] = fitted(points.map(({ f }) => f)).range;
  const [first, last] = [points[0].x, points.at(-1).x];
  const steps = points.map(({ x, f }, at) => {
    if (!Number.isFinite(f)) return "";
    const place = `${((100 * (x - first)) / (last - first)).toFixed(1)} ${((100 * (high - f)) / (high - low)).toFixed(1)}`;
    return Number.isFinite(points[at - 1]?.f) ? `L${place}` : `M${place}h0`;
  });
  const path = document.createElementNS(SVG, "path");
  path.setAttribute("d", steps.join(""));
  svg.setAttribute("viewBox", "0 0 100 100");
  svg.setAttribute("preserveAspectRatio", "none");
  svg.append(path);
  return svg;
}

function monitorRow({ name, title, link, state, metric, value, incomplete, last_event: last }) {
  const small = (text) => element("small", "", text);
  const cells = [
    element("span", `badge ${state.tone}`, state.text),
    element("span", "who", element("b", "", title), small(state.reason)),
    element(
      "span",
      "figure",
      small(metric + (incomplete ? ", incomplete" : "")),
      element("b", "", value),
    ),
    sparkline(sparks.get(name)?.chart),
    element("span", "last", small("Last event"), last ?? "not known"),
  ];
  return element("li", state.tone, Object.assign(element("a", "", ...cells), { href: link }));
}

export function drawOverview({ monitors }) {
  listed = monitors;
  const bad = monitors.filter(({ state }) => state.tone === "bad");
  const doubtful = monitors.filter(({ state }) => state.tone === "warn").length;
  const counts = [
    `${monitors.length} monitors`,
    bad.length && `${bad.length} in trouble`,
    doubtful && `${doubtful} to check`,
  ];
  document.title = bad.length ? `${bad.length} in trouble · Monitors` : "Monitors";
  $("overview").hidden = false;
  setText("source", counts.filter(Boolean).join(" · "));
  fill("monitors", monitors.map(monitorRow));
  announce(
    bad.map(({ title, state }) => `${title}: ${state.text}.`),
    "No monitor is in trouble.",
  );
  askForSpark();
}
