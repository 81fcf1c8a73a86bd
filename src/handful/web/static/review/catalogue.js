// What kinds of image there are, which of them a view is limited to, and how many. Every count comes from here.

import { DECISIONS } from "../shared/words.js";
import { eventFilter } from "./events.js";
import { store } from "./store.js";

export const byName = new Intl.Collator(undefined, { numeric: true }).compare;
export const isExcluded = (image) => image.decision === "excluded";
export const isExample = (image) => image.label !== "" && !isExcluded(image);
export const isWaiting = (image) => image.label === "" && !isExcluded(image);
export const classOf = (image) => image.label || image.answer?.label || "";
export const proposalFor = (image) => image.suggested ?? image.answer?.label;
const hasVerdict = (verdict) => (image) => image.verdict === verdict;

/** Text without its case and accents, for searching. */
export const folded = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();

const EXAMPLE_FILTERS = {
  all: ["All examples", isExample],
  attention: ["Suspects", (image) => "urgency" in image],
  mislabelled: ["Mislabelled", hasVerdict("mislabelled")],
  outlier: ["Fit no class", hasVerdict("outlier")],
  duplicate: ["Copies", hasVerdict("duplicate")],
  unreadable: ["Unreadable", (image) => isExample(image) && image.unreadable],
  bursts: ["In a burst", (image) => "group" in image],
  decided: ["Decided", (image) => image.label !== "" && "decision" in image],
  proposed: ["Model's proposals", (image) => isExample(image) && image.proposed],
  excluded: ["Excluded", (image) => image.label !== "" && isExcluded(image)],
};
const STATUS_FILTERS = {
  unknown: ["Unknown", (image) => image.answer?.status === "unknown"],
  known: ["Known", (image) => image.answer?.status === "known"],
};

/** The name and the test of each filter of a screen. Where the model makes decisions, new images are filtered by them. */
export function filtersOf(screen) {
  if (screen === "examples") return { ...EXAMPLE_FILTERS, ...eventFilter(isExample) };
  const byDecision = store.about.task.decisions.map((one) => [one, [DECISIONS[one].headline, (image) => image.answer?.decision === one]]);
  return {
    all: ["All", isWaiting],
    ...(byDecision.length ? Object.fromEntries(byDecision) : STATUS_FILTERS),
    unreadable: ["Unreadable", (image) => isWaiting(image) && image.unreadable],
    excluded: ["Set aside", (image) => image.label === "" && isExcluded(image)],
    ...eventFilter(isWaiting),
  };
}

/** The filter that a view names, or "all". */
export const filterName = (view) => (Object.hasOwn(filtersOf(view.screen), view.show) ? view.show : "all");

const searchTexts = new WeakMap();

function searchText(image) {
  if (!searchTexts.has(image)) searchTexts.set(image, folded(`${image.name}\n${classOf(image)}`));
  return searchTexts.get(image);
}

/** The images that pass all of a view's limits. A search without a filter finds excluded images too. */
export function matching(view) {
  const filters = filtersOf(view.screen);
  const name = filterName(view);
  const words = folded(view.q ?? "").split(/\s+/).filter(Boolean);
  const findsExcluded = name === "all" && words.length > 0;
  const burst = view.group && new Set(counts().groups.get(store.images.get(view.group)?.group) ?? [view.group]);
  return [...store.images.values()].filter(
    (image) =>
      (filters[name][1](image) || (findsExcluded && filters.excluded[1](image))) &&
      (!view.class || classOf(image) === view.class) &&
      (!burst || burst.has(image.id)) &&
      words.every((word) => searchText(image).includes(word)),
  );
}

/** As in `handful info`, an unreadable file does not count among all the images, nor among those of a class. */
const isCounted = (name, test) => (image) => test(image) && !(name === "all" && image.unreadable);

function countFilters(screen, images) {
  return Object.fromEntries(Object.entries(filtersOf(screen)).map(([name, [, test]]) => [name, images.filter(isCounted(name, test)).length]));
}

/** How many images each choice of a filter, and each choice of a class, would give under the view's other limits. */
export function choicesFrom(view) {
  const name = filterName(view);
  const inAnyFilter = new Set([...matching({ ...view, show: null }), ...matching({ ...view, show: "excluded" })]);
  const inAnyClass = matching({ ...view, class: null }).filter(isCounted(name, filtersOf(view.screen)[name][1]));
  const classes = new Map([["", inAnyClass.length]]);
  for (const label of inAnyClass.map(classOf)) if (label) classes.set(label, (classes.get(label) ?? 0) + 1);
  return { filters: countFilters(view.screen, [...inAnyFilter]), classes };
}

let latest = {};

/** Of all images: { filters: {screen: {filter: count}}, classes: Map of label to counts, groups: Map of group to ids }. */
export function counts() {
  if (latest.images !== store.images) latest = { images: store.images, ...count([...store.images.values()]) };
  return latest;
}

function count(images) {
  const classes = new Map();
  const groups = new Map();
  for (const image of images) {
    const label = classOf(image);
    if (label) {
      if (!classes.has(label)) classes.set(label, { examples: 0, suspects: 0, new: 0 });
      const sizes = classes.get(label);
      sizes.examples += isExample(image) && !image.unreadable;
      sizes.suspects += "urgency" in image;
      sizes.new += isWaiting(image);
    }
    if ("group" in image) groups.set(image.group, [...(groups.get(image.group) ?? []), image.id]);
  }
  const filters = { examples: countFilters("examples", images), new: countFilters("new", images) };
  return { filters, groups, classes: new Map([...classes].sort(([a], [b]) => byName(a, b))) };
}

/** The classes that a label can be chosen from, with those that are still on their way to the server. */
export function classNames() {
  const coming = store.outbox.flatMap((action) => action.labels ?? []);
  return [...new Set([...counts().classes.keys(), ...coming])];
}
