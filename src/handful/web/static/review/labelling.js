// Labelling from nothing: name the image that is most worth it, accept its look-alikes, and go on.

import { Button } from "../shared/controls.js";
import { html, useLayoutEffect } from "../shared/ui.js";
import { sentence } from "../shared/words.js";
import { go } from "./address.js";
import { isWaiting } from "./catalogue.js";
import { decide, giveLabels } from "./decisions.js";
import { useLookAhead } from "./details.js";
import { LabellingEnd } from "./ends.js";
import { LookAlikes } from "./look-alikes.js";
import { ClassField } from "./naming.js";
import { isSaving } from "./outbox.js";
import { Progress } from "./progress.js";
import { Stage, useAppearance } from "./stage.js";
import { store } from "./store.js";

const LOOK_AHEAD = 2;
const reasons = new Map(); // by id; an image on show keeps its reason when the suggestions change

function upcoming() {
  for (const { id, reason } of store.state.suggestions) reasons.set(id, reason);
  const ids = store.state.suggestions.map(({ id }) => id);
  return ids.filter((id) => store.images.has(id) && isWaiting(store.images.get(id)) && !isSaving(id));
}

const moveOn = () => go({ image: upcoming()[0], as: null }, { small: true });

export function Labelling({ view }) {
  const image = store.images.get(view.image);
  const next = upcoming().filter((id) => id !== view.image);
  useLookAhead(next.slice(0, LOOK_AHEAD));
  useLayoutEffect(() => void (!image && next.length && moveOn()));
  return html`
    <div class="labelling">
      ${image && view.as && html`<${LookAlikes} key=${image.id} image=${image} label=${view.as} done=${moveOn} />`}
      ${image && !view.as && html`<${Question} key=${image.id} image=${image} />`}
      ${!image && html`<${LabellingEnd} />`}
      <${Progress} />
    </div>`;
}

/** The model's own guess is not shown, so the answer is a fair test of it. */
function Question({ image }) {
  const [appeared, onShown] = useAppearance(image);
  const name = (label) => appeared && giveLabels([image], () => label, { proposed: () => false, blind: true }) && go({ as: label }, { small: true });
  const skip = () => decide("exclude", [image]) && moveOn();
  const why = image.label && !isSaving(image.id) ? `you labelled it ${image.label}` : reasons.get(image.id);
  return html`
    <section class="step question" tabindex="-1" data-home aria-labelledby="question">
      <${Stage} image=${image} onShown=${onShown} />
      <div class="answer">
        <div class="finding">
          <h2 id="question" class="headline">What is this?</h2>
          <p id="asked" class="cut" title=${image.name}><bdi>${image.name}</bdi></p>
          <p class="soft">${why && sentence(why)}</p>
        </div>
        <${ClassField} onChoose=${name} />
        <div class="row wrap">
          <${Button} id="skip" off=${!appeared} onClick=${skip}>Set aside<//>
          ${image.label && html`<${Button} onClick=${moveOn}>Leave as it is<//>`}
          <span class="soft with-keyboard"><kbd>Enter</kbd> takes the marked class</span>
        </div>
      </div>
    </section>`;
}
