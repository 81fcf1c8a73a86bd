// The findings, and the classes as rows of thumbnails with the suspects first.

import { $, counted, element, reconcile, setText } from "./dom.js";
import { createRow, fillRow, keepingFocus } from "./rows.js";
import { onState, state } from "./server.js";

const BADGES = { outlier: "outlier", duplicate: "copy", unreadable: "unreadable" };
const DECIDED = ["kept", "moved", "added", "excluded"];
const FILTERS = { all: () => true, suspects: (example) => example.suspect, decided: isDecided };
const byName = new Intl.Collator(undefined, { numeric: true }).compare;
let filter = "all";

export function isDecided(example) {
  return DECIDED.includes(example.state);
}

export const suspects = () => state.examples.filter(FILTERS.suspects);

/** The examples that pass the filter, in the order of the page. */
export const listed = () => classes().flatMap((one) => one.shown);

function classes() {
  const members = new Map();
  for (const example of state.examples) {
    if (!members.has(example.label)) members.set(example.label, []);
    members.get(example.label).push(example);
  }
  const all = [...members].map(([label, examples]) => ({ label, examples, shown: examples.filter(FILTERS[filter]) }));
  return all.sort((a, b) => byName(a.label, b.label));
}

function dress(tile, example) {
  const className = `tile ${example.state}${example.suspect ? " suspect" : ""}`;
  if (tile.className !== className) tile.className = className;
  if (example.suggested) return `${example.suggested}?`;
  return isDecided(example) ? example.state : BADGES[example.state] ?? "";
}

function drawClasses() {
  const all = classes();
  const rows = all.filter((one) => one.shown.length);
  keepingFocus($("classes"), () =>
    reconcile($("classes"), rows, (one) => one.label, () => createRow(), (row, { label, examples, shown }) => {
      const size = counted(examples.filter((example) => example.state !== "excluded").length, "example");
      const doubts = examples.filter(FILTERS.suspects).length;
      fillRow(row, { title: label, size, warning: doubts ? counted(doubts, "suspect") : "" }, shown, dress);
    }),
  );
  $("no-match").hidden = rows.length > 0;
  reconcile($("labels"), all, (one) => one.label, (one) => element("option", { value: one.label }), () => {});
}

function drawFindings() {
  const count = suspects().length;
  setText($("suspect-count"), count ? counted(count, "suspect") : "No suspects");
  $("review").hidden = !count;
  setText($("audit"), state.audit);
  const value = state.accuracy?.value ?? null;
  setText($("accuracy"), value === null ? "–" : `${Math.round(100 * value)}%`);
  setText($("accuracy-lines"), state.accuracy?.lines.join(" ") ?? "Holding out each example in turn.");
}

$("filters").onclick = ({ target }) => {
  if (!target.value) return;
  filter = target.value;
  for (const button of $("filters").children) button.ariaPressed = button === target;
  drawClasses();
};
onState(drawFindings);
onState(drawClasses);
