// Tables that can be searched and sorted. A screen shows their first rows, and paper all.

import { choice, choose } from "./address.js";
import { $, button, changed, element, paper, replace } from "./dom.js";
import { amount, FORMATS } from "./format.js";

const ROWS = 10;
const isNarrow = () => matchMedia("screen and (max-width: 720px)").matches;
const isText = (kind) => kind === "name" || kind === "text";
const byName = new Intl.Collator("en", { numeric: true }).compare;

// A choice of order is a column's name, after "-" for downwards or else "+".
function sorted(rows, columns, order) {
  const at = columns.findIndex(([name]) => name === order?.slice(1));
  if (at < 0) return rows;
  const sign = order[0] === "-" ? -1 : 1;
  const compare = isText(columns[at][1]) ? byName : (a, b) => a - b;
  return rows.toSorted((...pair) => {
    const [a, b] = pair.map(({ cells }) => [cells[at]].flat()[0]);
    return a === null || b === null ? (a === null) - (b === null) : sign * compare(a, b);
  });
}

// The rows that match a search, with exact matches first.
function found(rows, columns, text) {
  const wanted = text.trim().toLowerCase();
  if (!wanted) return rows;
  const places = columns.flatMap(([, kind], at) => (isText(kind) ? [at] : []));
  const names = (row) => places.map((at) => FORMATS.name(row.cells[at]).toLowerCase());
  const isExact = (row) => names(row).includes(wanted);
  const matching = rows.filter((row) => names(row).some((name) => name.includes(wanted)));
  return [...matching.filter(isExact), ...matching.filter((row) => !isExact(row))];
}

function tableRow({ cells, mark, part }, columns, onPart) {
  const opens = part && onPart;
  const made = columns.map(([name, kind], at) => {
    const text = FORMATS[kind](cells[at]);
    const missing = isText(kind) && cells[at] === null ? " missing" : "";
    const cell = element("td", kind + missing, opens && at === 0 ? button(text, null) : text);
    cell.dataset.name = name;
    if (kind === "bar" || kind === "coverage") cell.style.setProperty("--share", cells[at] ?? 0);
    return cell;
  });
  const row = element("tr", [mark, opens && "opens"].filter(Boolean).join(" "), ...made);
  if (opens) row.onclick = () => String(getSelection()) || onPart(part);
  return row;
}

function headings(id, columns, redraw) {
  const order = choice(`${id}.sort`);
  return columns.map(([name, kind]) => {
    const sort = () => {
      choose({ [`${id}.sort`]: order === `+${name}` ? `-${name}` : `+${name}` });
      redraw();
    };
    const heading = Object.assign(element("th", kind, button(name, sort)), { scope: "col" });
    if (order?.slice(1) === name) heading.ariaSort = order[0] === "-" ? "descending" : "ascending";
    return heading;
  });
}

// The search box is made once, so that new data does not interrupt typing.
function frameOf(place) {
  if (!place.firstChild) {
    const search = Object.assign(element("input"), { type: "search", placeholder: "Search" });
    const top = element("div", "table-top", element("div"), search);
    place.append(top, element("div", "scroll"), element("div", "more"));
  }
  const [top, body, more] = place.children;
  return { caption: top.firstChild, search: top.lastChild, body, more };
}

export function drawTable(id, table, onPart) {
  const place = $(id);
  place.hidden = !table;
  if (!table) return;
  const text = (!paper.printing && choice(`${id}.find`)) || "";
  const all = paper.printing || choice(`${id}.all`);
  if (!changed(id, table, text, all, choice(`${id}.sort`))) return;
  const redraw = () => drawTable(id, table, onPart);
  const { title, note, columns } = table;
  const { caption, search, body, more } = frameOf(place);
  const most = Number(place.dataset.rows ?? ROWS) / (isNarrow() ? 2 : 1);

  const level = place.tagName === "SECTION" ? "h2" : "h3";
  caption.replaceChildren(title && element(level, "", title), element("p", "muted", note));
  Object.assign(search, {
    hidden: table.rows.length <= most && !text,
    ariaLabel: `Search ${title}`,
  });
  if (search.value !== text) search.value = text;
  search.oninput = () => {
    choose({ [`${id}.find`]: search.value });
    redraw();
  };

  const rows = found(sorted(table.rows, columns, choice(`${id}.sort`)), columns, text);
  const shown = all ? rows : rows.slice(0, most);
  const head = element("thead", "", element("tr", "", ...headings(id, columns, redraw)));
  const lines = element("tbody", "", ...shown.map((row) => tableRow(row, columns, onPart)));
  replace(body, [element("table", columns.length > 4 ? "wide" : "", head, lines)]);

  const toggle = () => {
    choose({ [`${id}.all`]: all ? null : "1" });
    redraw();
  };
  const last =
    rows.length > most && button(all ? "Show fewer" : `Show all ${amount(rows.length)}`, toggle);
  replace(more, [rows.length ? last : element("p", "muted", "Nothing matches.")].filter(Boolean));
}

// Returns whether the matrix is shown. One that is too wide is hidden, or numbers would be cut.
export function drawMatrix(matrix) {
  $("confusion").hidden = !matrix;
  if (matrix && changed("matrix", matrix)) fillMatrix(matrix);
  if (matrix && !paper.printing)
    $("confusion").hidden = $("matrix").scrollWidth > $("matrix").clientWidth;
  return !$("confusion").hidden;
}

function fillMatrix({ labels, cells }) {
  const heading = (label, scope) => Object.assign(element("th", "", label), { scope });
  const rows = cells.map((weights, i) => {
    const support = weights.reduce((sum, weight) => sum + weight, 0);
    const made = weights.map((weight, j) => {
      const cell = element("td", weight ? "" : "none", amount(weight));
      // The square root makes errors visible, although they are small shares.
      cell.style.setProperty("--share", support ? Math.sqrt(weight / support) : 0);
      cell.style.setProperty("--tint", `var(--${i === j ? "right" : "wrong"})`);
      return cell;
    });
    return element("tr", "", heading(labels[i], "row"), ...made);
  });
  const top = element(
    "tr",
    "",
    heading("", "col"),
    ...labels.map((label) => heading(label, "col")),
  );
  const size = labels.length > 12 ? "many" : labels.length <= 4 && "few";
  $("matrix").replaceChildren(element("table", size, top, ...rows));
}
