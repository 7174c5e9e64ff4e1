// The controls that put a question to a live monitor: its range, its baseline and its filter.

import { ask, query } from "./address.js";
import { $, button, changed, fill } from "./dom.js";

const RANGES = ["1h", "6h", "24h", "7d", "30d"];
const BASELINES = {
  "": "none",
  "1h": "an hour before",
  "1d": "a day before",
  "7d": "a week before",
};

export const askRange = ({ since, until }) => ask({ since, until, every: null });

export function drawPicker({ history: past, live }) {
  const asked = query();
  const [since, until, baseline] = ["since", "until", "baseline"].map(
    (name) => asked.get(name) ?? "",
  );
  const filters = asked.getAll("where");
  $("view").hidden = !live || !(past || filters.length || since || until || baseline);
  if ($("view").hidden || !changed("view", String(asked), Boolean(past), past?.first)) return;
  for (const id of ["custom", "against"]) $(id).hidden = !past;

  const ranges = [["Now", ""], ...(past ? RANGES.map((range) => [range, range]) : [])];
  if (past?.first) ranges.push(["All", past.first]);
  const choices = ranges.map(([name, value]) =>
    Object.assign(
      button(name, () => askRange({ since: value })),
      { ariaPressed: since === value && !until },
    ),
  );
  fill("ranges", choices);
  $("since").value = since;
  $("until").value = until;

  const baselines = { ...BASELINES, [baseline]: BASELINES[baseline] ?? baseline };
  const option = ([value, name]) => new Option(name, value, false, value === baseline);
  $("baseline").replaceChildren(...Object.entries(baselines).map(option));

  const chip = (filter) =>
    Object.assign(
      button(`${filter} ✕`, () => ask({ where: filters.filter((own) => own !== filter) })),
      {
        ariaLabel: `Remove the filter ${filter}`,
        ariaPressed: true,
      },
    );
  fill("filters", filters.map(chip));
}

$("view").addEventListener("submit", (event) => {
  event.preventDefault();
  askRange({ since: $("since").value.trim(), until: $("until").value.trim() });
});
$("baseline").addEventListener("change", ({ target: { value } }) => {
  // Without a range, all time would be set against most of itself.
  const hasRange = query().get("since") || query().get("until");
  ask({ baseline: value, ...(value && !hasRange ? { since: value.replace("1d", "24h") } : {}) });
});
