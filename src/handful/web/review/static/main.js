// Starts the page, switches its two views, and turns keys into actions.

import { $, element, setText, tell } from "./dom.js";
import { suspects } from "./examples.js";
import { takeDrop } from "./new-images.js";
import { moveFocus } from "./rows.js";
import { ask, onState, state, update } from "./server.js";
import { decide, openViewer, step, undo, viewed } from "./viewer.js";

function switchTo(view) {
  for (const name of ["examples", "new"]) {
    $(`${name}-view`).hidden = name !== view;
    $(`show-${name}`).ariaPressed = name === view;
  }
}

function reviewSuspects() {
  switchTo("examples");
  if (suspects().length) openViewer(suspects()[0]);
  else tell("There are no suspects.");
}

async function relabel(example) {
  if (!viewed()) await openViewer(example);
  $("other-class").focus();
}

function actionFor(event) {
  const { key, target } = event;
  const tile = target.closest(".tile");
  if (target.matches("input:not([type=range])") || event.altKey) return null;
  if (event.ctrlKey || event.metaKey) return key === "z" && !event.repeat && undo;
  if (key.startsWith("Arrow") && tile) return () => moveFocus(tile, key);
  if (viewed() && (key === "ArrowLeft" || key === "ArrowRight")) return () => step(key === "ArrowLeft" ? -1 : 1);
  if (event.repeat) return null;
  const example = viewed() ?? (tile?.closest("#classes") && tile.image);
  const actions = {
    n: reviewSuspects,
    u: undo,
    k: example && (() => decide(example, "label", example.label)),
    m: example?.suggested && (() => decide(example, "label", example.suggested)),
    r: example && (() => relabel(example)),
    x: example && (() => decide(example, "exclude")),
  };
  return actions[key.toLowerCase()];
}

document.onkeydown = (event) => {
  const action = event.key && actionFor(event);
  if (!action) return;
  event.preventDefault();
  action();
};

document.ondragenter = document.ondragover = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  switchTo("new");
  document.body.classList.add("dragging");
};
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.remove("dragging");
  $("viewer").close();
  switchTo("new");
  takeDrop(event.dataTransfer);
};

$("show-examples").onclick = () => switchTo("examples");
$("show-new").onclick = () => switchTo("new");
$("review").onclick = reviewSuspects;
$("undo").onclick = $("viewer-undo").onclick = undo;
$("classes").onclick = ({ target }) => void (target.closest(".tile") && openViewer(target.closest(".tile").image));
window.onunhandledrejection = ({ reason }) => tell(reason.message, true);
window.onfocus = () => update("state"); // another tab may have decided

onState(() => {
  const pending = state.problem ? [] : state.pending;
  document.body.dataset.pending = pending.join(" ");
  for (const mark of document.querySelectorAll(".updating")) mark.hidden = !pending.includes(mark.dataset.stage);
  for (const button of [$("undo"), $("viewer-undo")]) Object.assign(button, { disabled: !state.undo, title: state.undo ?? "" });
  setText($("problem"), state.problem ?? "");
  $("problem").hidden = !state.problem;
});

async function start() {
  const [about, { output }] = await Promise.all([ask("about"), update("state")]);
  document.title = `${about.name} · Handful review`;
  setText($("source"), about.name);
  $("notes").replaceChildren(...about.notes.map((note) => element("p", {}, note)));
  setText($("table-place"), `Its paths start from ${about.root}, so save it there.`);
  const model = output ? ` The model ${output} follows them.` : "";
  setText($("saved"), `Decisions are saved as you make them, in ${about.decisions}.${model}`);
}

start();
