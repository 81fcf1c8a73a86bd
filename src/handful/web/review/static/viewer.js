// One example beside those that it resembles, and the decisions about it.

import { $, element, picture, setText, tell } from "./dom.js";
import { isDecided, listed, suspects } from "./examples.js";
import { focusTile } from "./rows.js";
import { ask, onState, state, update } from "./server.js";

const viewer = $("viewer");
let wanted = null; // the id that was last asked for
let shown = null;
let reviewing = false; // whether it steps through the suspects, or through the whole page
let deciding = false;

export const viewed = () => (viewer.open ? shown : null);

export async function openViewer(example) {
  reviewing = Boolean(example.suspect);
  await show(example.id);
  if (viewer.open) return;
  setText($("viewer-message"), "");
  viewer.showModal();
  viewer.focus();
}

async function show(id) {
  wanted = id;
  const example = await ask(`examples/${id}`);
  if (wanted !== id || JSON.stringify(example) === JSON.stringify(shown)) return drawPlace();
  if (shown?.id !== id) {
    $("viewer-picture").replaceChildren(picture(example, "large"));
    $("other-class").value = "";
    if (viewer.open) viewer.focus();
  }
  shown = example;
  draw();
  drawPlace();
}

function draw() {
  const { name, label, reason, suspicion, identical, suggested, unreadable } = shown;
  setText($("viewer-name"), name);
  setText($("reason"), reason[0].toUpperCase() + reason.slice(1));
  $("reason").classList.toggle("suspect", Boolean(shown.suspect));
  const facts = [`Labelled ${label}.`];
  if (suspicion !== null) facts.push(`Suspicion ${suspicion.toFixed(2)}.`);
  if (identical.length) {
    facts.push(`Identical to ${identical.slice(0, 3).join(", ")}${identical.length > 3 ? " and more" : ""}:`);
    facts.push("a label covers all such files, and excluding covers those in this class.");
  }
  setText($("more-reason"), facts.join(" "));
  const figure = (other) => element("figure", { title: other.name }, picture(other), element("figcaption", {}, other.label));
  $("beside").replaceChildren(
    ...shown.beside.flatMap(({ title, examples }) => [
      element("h3", {}, title),
      element("div", { className: "tiles" }, ...examples.map(figure)),
    ]),
  );
  setText($("move").firstChild, `Move to ${suggested}`);
  $("move").hidden = !suggested;
  $("keep").hidden = $("relabel").hidden = Boolean(unreadable);
  $("exclude").hidden = shown.state === "excluded";
  $("clear").hidden = !isDecided(shown) || shown.added;
}

/** The examples to step through, and where the one on show is among them (-1 if it has left them). */
function sequence() {
  const ids = (reviewing ? suspects() : listed()).map((example) => example.id);
  return { ids, index: ids.indexOf(shown?.id) };
}

function drawPlace() {
  const { ids, index } = sequence();
  setText($("viewer-place"), index < 0 ? "" : `${reviewing ? "Suspect " : ""}${index + 1} of ${ids.length}`);
}

export async function step(by) {
  const { ids, index } = sequence();
  if (ids.length) await show(ids.at((Math.max(index, -Math.sign(by)) + by) % ids.length));
}

/** `action` is "label", "exclude" or "clear". A second key press cannot decide about an image not yet seen. */
export async function decide(example, action, label) {
  if (deciding) return;
  deciding = true;
  try {
    const { ids, index } = sequence();
    const answer = await update(`examples/${example.id}/${action}`, { label });
    if (viewer.open) {
      const waiting = new Set(suspects().map((suspect) => suspect.id));
      const next = reviewing ? [...ids.slice(index + 1), ...waiting].find((id) => waiting.has(id)) : ids[index + 1];
      if (action === "clear") await show(example.id);
      else if (next) await show(next);
      else viewer.close();
    }
    tell(answer.undo);
  } finally {
    deciding = false;
  }
}

export async function undo() {
  const { undone } = await update("undo", {});
  if (viewer.open && undone.id) await show(undone.id);
  tell(`Undone: ${undone.text}`);
}

onState(() => {
  if (!viewer.open || deciding) return;
  if (state.examples.some((example) => example.id === wanted)) show(wanted);
  else viewer.close();
});
viewer.onclose = () => viewer.open || focusTile($("classes"), shown.id);
viewer.onmousedown = ({ target }) => target === viewer && viewer.close();
$("close").onclick = () => viewer.close();
$("previous").onclick = () => step(-1);
$("next").onclick = () => step(1);
$("move").onclick = () => decide(shown, "label", shown.suggested);
$("keep").onclick = () => decide(shown, "label", shown.label);
$("exclude").onclick = () => decide(shown, "exclude");
$("clear").onclick = () => decide(shown, "clear");
$("relabel").onsubmit = (event) => {
  event.preventDefault();
  decide(shown, "label", $("other-class").value);
};
