// Draws the data that came with the page and, if it is live, asks for more every second.

let data = JSON.parse($("data").textContent);

function draw() {
  const parts = [drawStatus, drawAlerts, drawHeadline, drawComparison, drawLabelling, drawTrend, drawScores, drawHeat, drawTables, drawInput];
  for (const part of parts) part(data);
}

async function refresh() {
  let fresh = null;
  try {
    if (!document.hidden) fresh = await (await fetch("page.json", { signal: AbortSignal.timeout(30_000) })).json();
  } catch {
    setText("problem", "The monitor does not answer. These are the last figures that it gave.");
  }
  setTimeout(refresh, 1000);
  if (fresh) {
    data = fresh;
    draw();
  }
}

draw();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  drawn.clear();
  draw();
});
if (data.live) setTimeout(refresh, 1000);
