// Draws the data that came with the page and, if it is live, asks for more every second.

import { query } from "./address.js";
import { $, drawn, paper, setText } from "./dom.js";
import { Feed, Refusal } from "./feed.js";
import { drawMonitor } from "./monitor.js";
import { drawOverview } from "./overview.js";

const LATE = 2500; // ms to wait for an answer before showing the banner
const NO_ANSWER = "The monitor does not answer. These are the last figures that it gave.";
const STALLED = "The monitor answers, but has stopped counting. These are its last figures.";

let content = JSON.parse($("data").textContent);
let lateTimer = null;

function problemOf({ monitor, standing }) {
  if (pulse.error) return pulse.error instanceof Refusal ? pulse.error.message : NO_ANSWER;
  if (monitor?.failure) return `The monitor has failed, and is being retried. ${monitor.failure}`;
  return monitor?.stalled ? STALLED : standing?.problem;
}

function draw() {
  if (content.monitors) drawOverview(content);
  else drawMonitor(content);
}

function drawAfresh() {
  drawn.clear();
  draw();
}

const pulse = new Feed("page.json", {
  rest: 1000,
  onAsk() {
    lateTimer = setTimeout(() => setText("problem", NO_ANSWER), LATE);
  },
  onChange() {
    clearTimeout(lateTimer);
    content = pulse.answer ?? content;
    setText("problem", problemOf(content));
    draw();
  },
});

function layOutFor(printing) {
  if (paper.printing === printing) return;
  paper.printing = printing;
  // The charts take their colours now, while the styles are still those of the screen.
  document.documentElement.classList.toggle("paper", printing);
  drawAfresh();
}

setText("problem", problemOf(content));
draw();
if (content.live) {
  const monitor = query().get("monitor");
  pulse.follow(new URLSearchParams(monitor && !content.monitors ? { monitor } : {}));
}

let drawnWidth = innerWidth;
addEventListener("resize", () => {
  if (drawnWidth !== innerWidth) drawAfresh();
  drawnWidth = innerWidth;
});
addEventListener("popstate", draw);
addEventListener("beforeprint", () => layOutFor(true));
addEventListener("afterprint", () => layOutFor(false));
matchMedia("print").addEventListener("change", ({ matches }) => layOutFor(matches));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAfresh);
