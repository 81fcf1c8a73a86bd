// The images of a review of boxes: their boxes with the edits that are still on their way, and what is left to do.

import { byName } from "../catalogue.js";
import { send } from "../outbox.js";
import { store } from "../store.js";

const COLOURS = 10; // in boxes.css
const NEW_STATES = { finish: { finished: true }, reopen: { finished: false }, exclude: { excluded: true }, restore: { excluded: false } };
const UNFORESEEABLE = ["undo", "redo", "clear"]; // Only the server knows what these lead to.

/** No two boxes of an image have the same. */
export const keyOf = ({ label, corners }) => `${corners} ${label}`;
export const isLive = (box) => box.mark !== "rejected";
export const areaOf = ([x0, y0, x1, y1]) => (x1 - x0) * (y1 - y0);
const sharedSide = (a, b, axis) => Math.max(Math.min(a[axis + 2], b[axis + 2]) - Math.max(a[axis], b[axis]), 0);
export const sharedArea = (a, b) => sharedSide(a, b, 0) * sharedSide(a, b, 1);

/** The intersection over union of two boxes' corners. */
export function overlap(a, b) {
  const shared = sharedArea(a, b);
  return shared && shared / (areaOf(a) + areaOf(b) - shared);
}

function withEdit(frame, { kind, gone, added }) {
  const replaced = new Set([...gone, ...added].map(keyOf));
  const boxes = [...frame.boxes.filter((box) => !replaced.has(keyOf(box))), ...added];
  const unboxed = frame.unboxed.filter(({ corners }) => !added.some((box) => overlap(box.corners, corners) > 0.3));
  return { ...frame, ...NEW_STATES[kind], boxes, unboxed, decided: true };
}

/** The actions of the outbox that the server's latest word does not hold yet. */
const unheard = () => store.outbox.filter(({ request }) => request !== store.state.history.request);

let latest = {};

/** By id, each image as it will be once the outbox is empty. */
export function frames() {
  if (latest.images !== store.images || latest.outbox !== store.outbox || latest.state !== store.state) {
    const edited = new Map(store.images);
    for (const action of unheard().filter(({ gone, ids }) => gone && edited.has(ids[0]))) {
      edited.set(action.ids[0], withEdit(edited.get(action.ids[0]), action));
    }
    latest = { images: store.images, outbox: store.outbox, state: store.state, edited };
  }
  return latest.edited;
}

/** Whether the page knows the boxes for certain, so that an edit can build on them. */
export const mayEdit = () => !unheard().some(({ kind }) => UNFORESEEABLE.includes(kind));

/** `kind` is as the server's `BoxAction` has it. Returns whether the action was taken. */
export function edit(kind, frame, gone = [], added = []) {
  const plain = ({ label, corners, by, mark = "" }) => ({ label, corners, by, mark });
  const seen = { boxes: frame.boxes.length, finished: frame.finished, excluded: frame.excluded };
  return send({ kind, ids: [frame.id], gone: gone.map(plain), added: added.map(plain), seen });
}

/** The boxes that the audit doubts, and the objects that seem to lack one, the worst first. */
export function suspectsOf(frame) {
  if (!frame.finished || frame.excluded) return [];
  return [...frame.boxes.filter((box) => box.suspect), ...frame.unboxed].sort((a, b) => b.suspect.doubt - a.suspect.doubt);
}

/** What is drawn on an image: its boxes, and the objects that seem to lack one. */
export const boxesOf = (frame) => [...frame.boxes.filter(isLive), ...suspectsOf(frame).filter((box) => !box.by)];
export const isOpen = (frame) => !frame.finished && !frame.excluded;
export const objectsOf = (frame) => frame.boxes.filter((box) => isLive(box) && box.label);

let order = [];

/** The ids, suspects first and then by name. They keep their places until they are laid out `afresh`. */
export function heldOrder(afresh = false) {
  const all = frames();
  if (afresh || order.length !== all.size || !order.every((id) => all.has(id))) {
    const doubts = new Map([...all.values()].map((frame) => [frame.id, suspectsOf(frame)[0]?.suspect.doubt ?? 0]));
    order = [...all.keys()].sort((a, b) => doubts.get(b) - doubts.get(a) || byName(all.get(a).name, all.get(b).name));
  }
  return order;
}

/** The next image after `id`, round the end, that passes the test. */
export function nextFrame(id, test) {
  const ids = heldOrder();
  const start = ids.indexOf(id) + 1;
  return [...ids.slice(start), ...ids.slice(0, start)].map((other) => frames().get(other)).find((frame) => frame.id !== id && test(frame));
}

let classes; // A class keeps its place, and with it its key and its colour, for as long as the tab is open.
let counted = {};

/** { classes: Map of label to its number of boxes, suspects, open, finished }, over all images. */
export function tally() {
  if (counted.of !== frames()) {
    const all = [...frames().values()];
    const sizes = new Map();
    for (const { label } of all.flatMap(objectsOf)) sizes.set(label, (sizes.get(label) ?? 0) + 1);
    classes ??= JSON.parse(sessionStorage.getItem(store.about.review) ?? "[]").filter((label) => sizes.has(label));
    classes.push(...[...sizes.keys()].filter((label) => !classes.includes(label)).sort(byName));
    sessionStorage.setItem(store.about.review, JSON.stringify(classes));
    counted = {
      of: frames(),
      classes: new Map(classes.map((label) => [label, sizes.get(label) ?? 0])),
      suspects: all.flatMap(suspectsOf).length,
      open: all.filter(isOpen).length,
      finished: all.filter((frame) => frame.finished && !frame.excluded).length,
    };
  }
  return counted;
}

/** The CSS class that gives a label its colour. A crowd, which has no label, has none. */
export const colourOf = (label) => (tally().classes.has(label) ? `colour-${classes.indexOf(label) % COLOURS}` : "");
