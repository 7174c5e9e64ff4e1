// What all charts share.

import { $, paper, visible } from "./dom.js";

export const colour = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
// Plotly reads a few HTML tags in its text, and %{...} in templates.
export const inert = (text) => visible(text).replace(/[&<>%$]/g, (c) => `&#${c.charCodeAt(0)};`);
export const SHARE = { range: [-0.03, 1.03], dtick: 0.25 };

// At `beforeprint` the print layout does not exist yet, so these widths repeat those of media.css.
const widthOf = (id) => (paper.printing ? (id === "trend" ? 660 : 212) : $(id).clientWidth);

export function plot(id, traces, x, y, more = {}) {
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
    width: widthOf(id),
    height: $(id).clientHeight,
    margin: { l: 8, r: 8, t: 8, b: 8 },
    font: { color: colour("muted"), family: getComputedStyle(document.body).fontFamily, size: 12 },
    hoverlabel: {
      bgcolor: colour("card"),
      bordercolor: colour("line"),
      font: { color: colour("text") },
    },
    paper_bgcolor: colour("card"),
    plot_bgcolor: colour("card"),
    showlegend: false,
    dragmode: false,
    legend: { uirevision: true }, // A line that the reader hid stays hidden when new data comes.
    ...more,
  };
  Plotly.react(id, traces, layout, { displayModeBar: false, doubleClick: false });
}

export const line = (x, y, name, tint, style = {}) => ({
  x,
  y,
  name,
  mode: x.length < 25 ? "lines+markers" : "lines",
  line: { color: colour(tint), width: 1.5, ...style },
  hovertemplate: "%{y:.4f}",
});

export const upright = (x, tint) => ({
  type: "line",
  x0: x,
  x1: x,
  yref: "paper",
  y0: 0,
  y1: 1,
  line: { color: colour(tint), width: 1.5, dash: "dot" },
});
