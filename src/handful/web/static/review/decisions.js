// The decisions that can be made about images, as buttons. The list and the viewer share them.

import { Button } from "../shared/controls.js";
import { html } from "../shared/ui.js";
import { counted, number } from "../shared/words.js";
import { isExcluded, proposalFor } from "./catalogue.js";
import { gistOf, isOutdated, useSteady } from "./freshness.js";
import { askForClass } from "./naming.js";
import { isSettled, nextSteps, send } from "./outbox.js";
import { store } from "./store.js";

const LONGEST_ON_A_BUTTON = 12; // characters of a class's name

const idsOf = (images) => images.map((image) => image.id);

/**
 * What the page shows of each image, for the server to check. `accepted(image)` is the proposal that the user takes.
 * A decision about one image may build on the user's own unsaved steps, whose outcome the page does not have yet.
 */
function seenOf(images, accepted = () => null) {
  const mayHaveChanged = images.length === 1 && store.outbox.some(({ ids }) => ids?.includes(images[0].id) ?? true);
  const state = (image) => (mayHaveChanged ? {} : { label: image.label, excluded: isExcluded(image) });
  return Object.fromEntries(images.map((image) => [image.id, { ...state(image), proposal: accepted(image) }]));
}

/** `kind` is "keep", "exclude", "restore" or "clear". */
export const decide = (kind, images) => send({ kind, ids: idsOf(images), seen: seenOf(images) });

/** `labelOf(image)` is each one's label. `how` may hold `seen`, `glance` and `blind`, as the server's `Action` has them. */
export function giveLabels(images, labelOf, { proposed = (image) => labelOf(image) === proposalFor(image), ...how } = {}) {
  const labels = images.map(labelOf);
  return send({ kind: "label", ids: idsOf(images), labels, proposed: idsOf(images.filter(proposed)), seen: seenOf(images), ...how });
}

/** Gives each image the label that the model proposes for it, or all of them the one that it proposes for `lead`. */
export function acceptProposals(images, { lead, glance }) {
  const seen = seenOf(images, (image) => (!lead || image.id === lead.id ? proposalFor(image) : null));
  return giveLabels(images, (image) => proposalFor(lead ?? image), { proposed: () => true, glance, seen });
}

export function nameThem(images, done = () => {}) {
  const subject = images.length === 1 ? images[0].name : counted(images.length, "image");
  const seen = seenOf(images);
  askForClass(subject, (label) => giveLabels(images, () => label, { seen }) && done(), images[0].answer?.guesses);
}

/**
 * Each button keeps its place whatever the images are, and is off if it suits none of them. For several images it
 * says how many it suits: never one that is being saved, and an excluded one only to put it back.
 *
 * `lead` is the image whose proposal holds for all, if they are shots of one object. `done` is called after a
 * decision. `withKeys` is false if none of the images is on the screen.
 */
export function DecisionButtons({ images, lead, unlabelled, done = () => {}, withKeys = true }) {
  const several = images.length > 1;
  const settled = several ? images.filter((image) => isSettled(image.id)) : images;
  const [excluded, included] = [settled.filter(isExcluded), settled.filter((image) => !isExcluded(image))];
  const readable = (several ? included : settled).filter((image) => !image.unreadable);
  const proposed = readable.filter((image) => proposalFor(lead ?? image));
  const opinions = (lead ? [lead] : images).map((image) => gistOf(image) || image.suggested);
  const steady = useSteady(idsOf(images).join(), opinions.some(Boolean) ? opinions.join() : "");
  const mayAccept = steady && !(proposed.length > 1 && !lead && proposed.some(isOutdated));

  const button = (name, key, suited, act, [verb, rest = ""], { off = false, title } = {}) => html`
    <${Button} class=${name} keys=${withKeys ? key : null} off=${off || !suited.length} title=${title}
               onClick=${() => act(suited) && done()}>
      ${verb}${several && suited.length > 0 && ` ${number(suited.length)}`}${rest}
    <//>`;
  const simply = (kind) => (suited) => decide(kind, suited);
  const move = (suited) => acceptProposals(suited, { lead, glance: unlabelled && suited.length > 1 });
  const [only, other] = new Set(proposed.map((image) => proposalFor(lead ?? image)));
  const target = only && !other && only.length <= LONGEST_ON_A_BUTTON ? ` to ${only}` : unlabelled ? " as sorted" : " as suggested";
  const decided = settled.filter((image) => image.decision && image.decision !== "added");
  return html`
    <div class="decisions" role="group" aria-label="Decide">
      ${!unlabelled && button("keep", "K", readable.filter((image) => image.label), simply("keep"), ["Keep"])}
      ${button("move primary", "M", proposed, move, [unlabelled ? "Add" : "Move", target], { off: !mayAccept, title: other ? null : only })}
      ${button("relabel", "R", readable, (suited) => nameThem(suited, done), [unlabelled ? "Name" : "Relabel", "…"])}
      ${button("exclude", "X", included, simply("exclude"), unlabelled ? ["Set", " aside"] : ["Exclude"])}
      ${excluded.length ? button("back", "P", excluded, simply("restore"), ["Put", " back"]) : button("back", "P", decided, simply("clear"), ["Revert"])}
    </div>`;
}

/** If one image is on show, it turns at once to the one that the step was about, and not when the server answers. */
function retrace(kind) {
  const subject = store.images.get(nextSteps()[kind].subject);
  if (send({ kind, subject: subject?.id }) && subject) store.kind.turnTo(subject);
}

export function UndoButtons() {
  const { undo, redo } = nextSteps();
  return html`
    <${Button} id="undo" keys="U Control+Z" off=${!undo} title=${undo?.text} onClick=${() => retrace("undo")}>Undo<//>
    <${Button} id="redo" keys="Shift+U Control+Shift+Z Control+Y" off=${!redo} title=${redo?.text}
               onClick=${() => retrace("redo")}>Redo<//>`;
}
