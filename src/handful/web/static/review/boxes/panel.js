// Beside the image: what the chosen box or the image needs, the classes, and what is left to do.

import { Button } from "../../shared/controls.js";
import { classes, html } from "../../shared/ui.js";
import { counted, number } from "../../shared/words.js";
import { link } from "../address.js";
import { store } from "../store.js";
import { colourOf, isOpen, nextFrame, objectsOf, suspectsOf, tally } from "./frames.js";

const KEYED_CLASSES = 9;
const ORIGINS = { source: "It comes from your annotations.", user: "You drew or changed it.", model: "You accepted this proposal." };
const DOUBTS = {
  mislabelled: ({ suspect }) => `It looks like ${suspect.suggested}.`,
  stray: () => "It seems to hold nothing.",
  outlier: () => "It fits its object badly.",
  unboxed: ({ label }) => `What looks like ${label} has no box.`,
};

export const isChecking = () => store.outbox.length > 0 || store.state.pending.includes("audit");

function aboutBox(box) {
  if (box.suspect) return DOUBTS[box.suspect.verdict](box);
  if (box.by && !box.label) return "It is neither an object nor background.";
  if (box.by) return box.mark === "kept" ? "You vouched for it, so the audit leaves it alone." : ORIGINS[box.by];
  if (box.faint) return "A faint proposal. It counts only if you accept it by itself.";
  if (box.unknown) return "A proposal that is like none of the classes. This is the closest.";
  return store.state.fitted ? "The model proposes it." : "It looks like a box that you drew.";
}

function aboutFrame(frame, proposals, shown) {
  if (frame.excluded) return "The model does not learn from it. The file is untouched.";
  const boxes = counted(objectsOf(frame).length, "box", "boxes");
  if (frame.finished) return `It has ${boxes}, and ${suspectsOf(frame).length ? counted(suspectsOf(frame).length, "suspect") : "no suspect"}.`;
  if (!store.state.basis) return "Drag a box around one object. Others like it are then proposed.";
  if (proposals.loading) return `It has ${boxes}. Looking for objects…`;
  const offer = store.state.fitted ? counted(shown, "proposal") : counted(shown, "first guess", "first guesses");
  return `It has ${boxes} and ${offer}. Reject or adjust bad ones, box what is missing, and finish.`;
}

/** `shown` is the number of proposals that finishing would accept. */
export function Finding({ frame, selected, proposals, shown, hasPicture }) {
  const state = frame.excluded ? "Left out" : frame.finished ? "Finished" : "Not finished";
  const headline = selected ? `${selected.label || "A crowd"}${selected.by ? "" : "?"}` : state;
  const error = frame.error ?? proposals.error ?? (hasPicture ? null : "its picture did not arrive");
  const isUpdating = proposals.outdated || (frame.finished && !frame.excluded && isChecking());
  return html`
    <div class="finding">
      <div aria-live="polite">
        <p id="finding" class="headline cut" title=${headline}><bdi>${headline}</bdi></p>
        <p id="reason" class=${classes({ warn: selected?.suspect })}>${selected ? aboutBox(selected) : aboutFrame(frame, proposals, shown)}</p>
      </div>
      <p id="freshness">${isUpdating && !store.state.problem && html`<span class="updating">Updating…</span>`}</p>
      ${error && !frame.excluded && html`<p id="unreadable" class="bad">This image cannot be used (${error}). Leave it out.</p>`}
      ${proposals.failure && html`<p class="bad">There are no proposals. ${proposals.failure}</p>`}
    </div>`;
}

/** Each names the chosen box, and is the class of those that are drawn next. */
export function Classes({ inUse, frame, onChoose }) {
  const labels = [...new Set([...tally().classes.keys(), inUse ?? []].flat())];
  const here = objectsOf(frame).map(({ label }) => label);
  return labels.length > 0 && html`
    <div id="box-classes" role="group" aria-label="Classes">
      ${labels.map((label, place) => html`
        <${Button} key=${label} keys=${place < KEYED_CLASSES ? String(place + 1) : null} title=${label} aria-pressed=${label === inUse}
                   onClick=${() => onChoose(label)}>
          <i class="swatch ${colourOf(label)}"></i><bdi class="cut grow">${label}</bdi>
          <span class="count">${number(here.filter((other) => other === label).length)}</span>
        <//>`)}
    </div>`;
}

export function WhatIsLeft() {
  const { suspects, open } = tally();
  const jobs = [
    [suspects, counted(suspects, "suspect"), (frame) => suspectsOf(frame).length],
    [open, `${counted(open, "image")} to box`, isOpen],
  ].filter(([count]) => count);
  const links = jobs.map(([, text, test], place) => html`${place > 0 && ", "}<a href=${link({ screen: "draw", image: nextFrame(null, test).id })}>${text}</a>`);
  const end = isChecking() ? "Checking what is left…" : html`Nothing is left to do. <a href=${link({ screen: "model" })}>Export the boxes</a>.`;
  return html`<p id="left" class="soft">${jobs.length ? html`Left to do: ${links}.` : end}</p>`;
}

export function Progress() {
  const { finished, open } = tally();
  const { fitted, audit } = store.state;
  const model = fitted ? html`<a href=${link({ screen: "model" })}>How good is the model?</a>` : isChecking() ? "Working out the model…" : audit[0];
  return html`
    <div class="stack close">
      <p id="labelled"><b>${number(finished)}</b> of ${counted(finished + open, "image")} finished</p>
      <progress max=${finished + open || 1} value=${finished} aria-labelledby="labelled"></progress>
      <${WhatIsLeft} />
      <p id="model-state" class="soft">${model}</p>
    </div>`;
}
