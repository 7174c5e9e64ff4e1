// The charts over time and by class, and what all charts share.

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
// Plotly reads a few HTML tags in its text, and %{...} in templates.
const inert = (text) => visible(text).replace(/[&<>%$]/g, (c) => `&#${c.charCodeAt(0)};`);
const SHARE = { range: [-0.02, 1.02] };

function plot(id, traces, x, y, more = {}) {
  const axis = ({ title, ...rest }) => ({
    title: { text: title, standoff: 6 },
    gridcolor: colour("line"),
    zeroline: false,
    automargin: true,
    fixedrange: true,
    ...rest,
  });
  const layout = {
    xaxis: axis(x),
    yaxis: axis(y),
    margin: { l: 8, r: 8, t: 8, b: 8 },
    font: { color: colour("muted"), family: "system-ui, sans-serif", size: 12 },
    hoverlabel: { bgcolor: colour("card"), bordercolor: colour("line"), font: { color: colour("text") } },
    paper_bgcolor: colour("card"),
    plot_bgcolor: colour("card"),
    showlegend: false,
    ...more,
  };
  Plotly.react(id, traces, layout, { displayModeBar: false, responsive: true });
}

const line = (x, y, name, tint, style = {}) => ({
  x,
  y,
  name,
  mode: x.length < 25 ? "lines+markers" : "lines",
  line: { color: colour(tint), width: 1.5, ...style },
  hovertemplate: "%{y:.4f}",
});
const upright = (x, tint) => ({
  type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1,
  line: { color: colour(tint), width: 1.5, dash: "dot" },
});

function drawTrend({ charts: { trend }, alerts }) {
  $("over-time").hidden = !trend.x.length;
  if (!trend.x.length) return;
  const byEvent = trend.kind === "stretches";
  const traces = Object.entries(NAMES).map(([key, name]) =>
    line(trend.x, trend[key], name, key, key === "f1" ? { width: 3 } : {}),
  );
  if (byEvent) traces.push(line(trend.x, trend.so_far, "F1 of all so far", "muted", { dash: "dash" }));
  const marks = alerts
    .filter((alert) => alert.key === null)
    .map((alert) => (byEvent ? alert.event : alert.time))
    .filter((x) => x !== null && x >= trend.x[0]);
  const notes = {
    stretches: `Each point is a stretch of ${amount(trend.size ?? 0)} events.`,
    periods: "Each point is one period, by its start.",
    readings: "The headline figures, as they read at each moment.",
  };
  setText("trend-note", notes[trend.kind] + (marks.length ? " A dotted line marks an alert." : ""));
  plot("trend", traces, { title: byEvent ? "events" : "UTC" }, SHARE, {
    showlegend: true,
    legend: { orientation: "h", y: 1, yanchor: "bottom" },
    hovermode: "x unified",
    shapes: marks.map((x) => upright(x, "bad")),
  });
}

function drawHeat({ charts: { heat }, counts }) {
  $("by-class").hidden = !counts.classes;
  if (!counts.classes) return;
  const { labels, matrix, support } = heat;
  const part = labels.length < counts.classes
    ? ` ${labels.length} of ${amount(counts.classes)} classes: the worst, and what they are taken for.`
    : "";
  setText("heat-note", `Colour is the share of each true class.${part}`);
  const places = labels.map((_, place) => place);
  const short = (label) => inert([...label].length > 14 ? `${[...label].slice(0, 13).join("")}…` : label);
  const axis = { tickvals: places, ticktext: labels.map(short), showgrid: false, tickfont: { size: labels.length > 15 ? 9 : 12 } };
  const trace = {
    type: "heatmap",
    z: matrix.map((row, i) => row.map((w) => (support[i] ? w / support[i] : 0))),
    zmin: 0,
    zmax: 1,
    xgap: 1,
    ygap: 1,
    colorscale: [[0, colour("heat-low")], [1, colour("heat-high")]],
    colorbar: { thickness: 8, outlinewidth: 0, tickformat: ".0%" },
    text: matrix.map((row) => row.map(amount)),
    texttemplate: labels.length <= 10 ? "%{text}" : "",
    hovertext: matrix.map((row, i) => row.map((w, j) => `true ${inert(labels[i])}<br>predicted ${inert(labels[j])}<br>${amount(w)}`)),
    hoverinfo: "text",
  };
  plot("heat", [trace], { ...axis, title: "predicted" }, { ...axis, title: "true", autorange: "reversed" });
}
