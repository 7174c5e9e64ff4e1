// What all charts share, and the confusion matrix.

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
// Plotly reads a few HTML tags in its text, and %{...} in templates.
const inert = (text) => visible(text).replace(/[&<>%$]/g, (c) => `&#${c.charCodeAt(0)};`);
const SHARE = { range: [-0.03, 1.03], dtick: 0.25 };

function plot(id, traces, x, y, more = {}) {
  const axis = ({ title, ...rest }) => ({
    title: { text: title, standoff: 6, font: { size: 12 } },
    gridcolor: colour("line"),
    ticks: "",
    ticklabelstandoff: 4,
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
    uirevision: true, // A line that the reader hid stays hidden when new data comes.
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

function drawHeat({ charts: { heat }, counts }) {
  $("by-class").hidden = !counts.classes;
  $("heat").parentElement.hidden = !heat;
  if (!counts.classes || !heat || !changed("heat", heat, counts.classes)) return;
  const { labels, matrix, support } = heat;
  const part = labels.length < counts.classes
    ? ` ${labels.length} of ${amount(counts.classes)} classes: the worst, and what they are taken for.`
    : "";
  setText("heat-note", `Blue is right and red is wrong. Stronger is a larger share of the true class.${part}`);
  $("heat").style.height = `${Math.min(140 + 30 * labels.length, 500)}px`;
  const places = labels.map((_, place) => place);
  const short = (label) => ([...label].length > 13 ? `${[...label].slice(0, 12).join("")}…` : label);
  const ticktext = labels.map((label) => inert(short(visible(label))));
  const axis = { tickvals: places, ticktext, showgrid: false, tickfont: { size: labels.length > 15 ? 10 : 12 } };
  const cells = (make) => matrix.map((row, i) => row.map((w, j) => make(w, support[i] ? w / support[i] : 0, i, j)));
  const trace = {
    type: "heatmap",
    // The root lifts errors, which are small shares, out of the background.
    z: cells((_, share, i, j) => Math.sqrt(share) * (i === j ? 1 : -1)),
    zmin: -1,
    zmax: 1,
    xgap: labels.length > 10 ? 1 : 2,
    ygap: labels.length > 10 ? 1 : 2,
    colorscale: [[0, colour("heat-wrong")], [0.5, colour("heat-none")], [1, colour("heat-right")]],
    showscale: false,
    text: cells(amount),
    texttemplate: labels.length <= 10 ? "%{text}" : "",
    hovertext: cells((w, share, i, j) =>
      `true ${inert(labels[i])}<br>predicted ${inert(labels[j])}<br>${amount(w)}, ${percent(share)} of the true class`),
    hoverinfo: "text",
  };
  const across = { ...axis, title: "predicted", autotickangles: [0, -90] };
  plot("heat", [trace], across, { ...axis, title: "true", autorange: "reversed" }, { height: $("heat").clientHeight });
}
