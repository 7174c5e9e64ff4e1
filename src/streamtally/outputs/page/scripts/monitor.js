// The page of one monitor, or of one file.

import { choice, choose, hasQuestion, query, queryWith } from "./address.js";
import { $, element, fill, paragraph, readout, setText } from "./dom.js";
import { Feed, Refusal } from "./feed.js";
import { drawPart, openPart } from "./part.js";
import { askRange, drawPicker } from "./picker.js";
import { drawStanding } from "./standing.js";
import { drawMatrix, drawTable } from "./table.js";
import { drawScores } from "./threshold.js";
import { drawTrend } from "./trend.js";

const TABLES = [
  ...["worse", "slices", "comparison", "windows", "groups", "classes", "examples"],
  ...["estimated", "class-coverage", "label-periods", "label-groups", "periods"],
];

// The monitor as it is now, and the figures that are shown. They differ under a question.
let now = null;
let shown = null;
let shownFor = ""; // the query that `shown` answers

const again = () => drawMonitor(now);
const answerFeed = new Feed("page.json", { rest: 5000, ease: 50, onChange: again });
const chartFeed = new Feed("trend.json", { rest: 10_000, ease: 50, onChange: again });
const baselineFeed = new Feed("trend.json", { rest: 60_000, ease: 50, onChange: again });

function drawHeadline({ headline, scope, requirements }) {
  // If the report has no closed period, the chart from the history may have one.
  const final = (headline.incomplete && !headline.has_final && chartFeed.answer?.final) || null;
  const withFinal = (own) => {
    const text = final?.[own.style.split(" ")[0]];
    return text ? { ...own, notes: [...own.notes, text] } : own;
  };
  const card = ({ name, value, notes, style }) =>
    element(
      "div",
      `card ${style}`,
      name,
      element("b", "", value),
      ...notes.map((own) => element("small", "", own)),
    );
  fill("scope", scope.map(paragraph));
  fill(
    "requirements",
    requirements.map(({ text, met }) => element("li", met ? "good" : "bad", text)),
  );
  fill("headline", headline.cards.map(withFinal).map(card));
  setText("incomplete", final ? `${headline.incomplete} ${final.when}` : headline.incomplete);
  setText("headline-note", headline.note);
  setText("empty-note", headline.empty);
  $("empty").hidden = !headline.empty;
}

function drawChart(data) {
  const { history: past, live, zone } = data;
  const asking = (question) => question && queryWith({ until: null, ...question, baseline: null });
  if (shownFor === String(query())) {
    chartFeed.follow(asking(past?.needed ? past.chart : null), true);
    baselineFeed.follow(asking(past && data.baseline?.chart));
  }
  const chart = chartFeed.answer ?? data.trend;
  $("over-time").hidden = !chart || chart.points.length < (chart.axis === "time" ? 1 : 2);
  if ($("over-time").hidden) return;
  // Rows in a file's order may be sorted by anything, so they are drawn only on request.
  const folded = chart.axis === "events" && !live && !now.marks.length && !choice("order");
  $("over-time").classList.toggle("folded", folded);
  $("in-order").hidden = !folded;
  const baseline = data.baseline && { ...data.baseline, points: baselineFeed.answer?.points };
  drawTrend("trend", chart, {
    alerts: now.marks,
    baseline,
    zone,
    live,
    folded,
    onRange: past && askRange,
  });
}

function drawFigures(data) {
  drawChart(data);
  drawHeadline(data);
  $("why").hidden = !data.explanation.length;
  fill("explanation", data.explanation.map(paragraph));
  $("versus").hidden = !data.verdict.length;
  fill("verdict", data.verdict.map(paragraph));
  $("labels").hidden = !data.join;
  fill("join", (data.join ?? []).map(readout));
  for (const id of TABLES) drawTable(id, data.tables[id], openPart);
  drawTable("mistakes", !drawMatrix(data.matrix) && data.tables.mistakes);
  drawScores(data);
  drawPart(data, now.marks);
}

export function drawMonitor(latest) {
  now = latest;
  const isAsked = now.live && hasQuestion();
  answerFeed.follow(isAsked ? query() : null);
  // The data that came with the page may be the answer already.
  const answer = isAsked ? (answerFeed.answer ?? (!shown && now.monitor.answered && now)) : now;
  if (answer && (isAsked || !now.monitor?.answered)) {
    if (shownFor !== String(query())) chartFeed.follow(null);
    [shown, shownFor] = [answer, String(query())];
  }
  shown ??= now;
  const isCurrent =
    !now.live || (shownFor === String(query()) && (!isAsked || shown.monitor.answered));
  const refusal = answerFeed.error instanceof Refusal && answerFeed.error;

  $("monitor").hidden = false;
  drawStanding(now);
  // Warnings about the answer alone go beside its figures. The top keeps those about the input.
  const own = shown.standing.cautions.filter(
    (text) => shown !== now && !now.standing.cautions.includes(text),
  );
  fill("notes", [...shown.notes, ...own].map(paragraph));
  drawPicker(now);
  setText("refusal", refusal?.message);
  $("figures").hidden = Boolean(refusal?.final);
  $("figures").classList.toggle("stale", !isCurrent);
  $("figures").ariaBusy = !isCurrent;
  if (!$("figures").hidden) drawFigures(shown);
}

$("in-order").addEventListener("click", () => {
  choose({ order: "1" });
  again();
});
