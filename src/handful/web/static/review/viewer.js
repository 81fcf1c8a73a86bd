// One image beside the examples that it resembles. A decision moves on to the next of the list.

import { Button } from "../shared/controls.js";
import { classes, html, useLayoutEffect, useRef, useState } from "../shared/ui.js";
import { answerInWords, counted, number, percent, sentence } from "../shared/words.js";
import { go } from "./address.js";
import { counts } from "./catalogue.js";
import { DecisionButtons, giveLabels } from "./decisions.js";
import { useDetails, useLookAhead } from "./details.js";
import { EventStrip, useEvent } from "./event-strip.js";
import { gistOf, isOutdated, useSteady } from "./freshness.js";
import { isSaving } from "./outbox.js";
import { limitsText } from "./rate.js";
import { Stage, useAppearance } from "./stage.js";
import { store } from "./store.js";
import { badgeOf, fileName, Picture, scoreText } from "./tile.js";

const LOOK_AHEAD = 3;

export function Viewer({ image, ids, unlabelled }) {
  const section = useRef();
  const [forAllOf, setForAllOf] = useState(null); // the image for all of whose shots the user wants to decide
  const [appeared, onShown] = useAppearance(image);
  const details = useDetails(image);
  const listed = ids.filter((id) => store.images.has(id));
  const index = listed.indexOf(image.id);
  useLookAhead(listed.slice(index + 1, index + 1 + LOOK_AHEAD));
  useLayoutEffect(() => section.current.focus(), []);
  useLayoutEffect(() => setForAllOf(null), [image.id]);

  const first = useRef({}).current; // the first answer that was shown about this image
  if (first.id !== image.id || !first.image.answer) Object.assign(first, { id: image.id, image });
  const earlier = image.answer && gistOf(first.image) !== gistOf(image) && first.image.answer;
  const choices = (details?.beside ?? []).filter(({ chance }) => chance !== undefined).map(({ label }) => label);
  const mayChoose = useSteady(image.id, choices.join("\n"));

  const event = useEvent(image);
  const mates = event ? [] : counts().groups.get(image.group) ?? [];
  const covered = event?.covered ?? (forAllOf === image.id && mates.length > 1 ? mates : [image.id]);
  const images = appeared ? covered.map((id) => store.images.get(id)).filter(Boolean) : [];
  const show = (id) => go({ image: id }, { small: Boolean(id) });
  const next = () => show(listed.slice(index + 1).find((id) => !covered.includes(id)));
  const [badge, tone] = badgeOf(image);
  const choose = (label) => giveLabels(images, () => label, { proposed: () => label === choices[0] }) && next(); // any other is a correction
  const showsChances = !store.about.task.decisions.length; // beside a decision they would contradict it
  return html`
    <section id="viewer" class="viewer" ref=${section} tabindex="-1" data-home aria-labelledby="viewer-name">
      <div class="top row">
        <${Button} id="close" keys="Escape" onClick=${() => show(null)}>‹ List<//>
        <h2 id="viewer-name" class="grow" title=${image.name} aria-live="polite"><bdi>${image.name}</bdi></h2>
        <span class="soft place">${index >= 0 && `${number(index + 1)} of ${number(listed.length)}`}</span>
        <${Button} id="previous" keys="ArrowLeft" quiet data-repeats aria-label="Previous" off=${index < 1}
                   onClick=${() => show(listed[index - 1])}>←<//>
        <${Button} id="next" keys="ArrowRight" quiet data-repeats aria-label="Next" off=${index + 1 >= listed.length}
                   onClick=${() => show(listed[index + 1])}>→<//>
      </div>
      <div class="body" tabindex="0" role="group" aria-label="The image and the evidence">
        <${Stage} image=${image} onShown=${onShown} withHeat=${store.about.task.maps && store.state.fitted}>
          ${badge && html`<span key="badge" class="badge ${tone}"><bdi>${badge}</bdi></span>`}
        <//>
        <div class="evidence">
          <${Finding} image=${image} earlier=${earlier} details=${details} />
          ${details && mates.length > 1 && html`
            <${Strip} ids=${mates} marked=${covered} captionOf=${(mate) => mate.label}>
              <h3 class="grow">${counted(mates.length, "shot")} of one object</h3>
              <${Button} id="whole-burst" keys="B" aria-pressed=${covered.length > 1}
                         onClick=${() => setForAllOf(covered.length > 1 ? null : image.id)}>Decide for all<//>
            <//>`}
          ${details?.beside.map(({ title, ids: alike, label, chance }) => html`
            <${Strip} key=${title} ids=${alike} captionOf=${label ? fileName : (other) => other.label}>
              <h3 class="cut" title=${title}><bdi>${title}</bdi></h3>
              <span class="grow">${chance !== undefined && showsChances && html`<span class="soft">${percent(chance)}</span>`}</span>
              ${choices.includes(label) && html`
                <${Button} keys=${String(choices.indexOf(label) + 1)} off=${!images.length || !mayChoose} aria-label=${`Add to ${label}`}
                           onClick=${() => choose(label)}>Add here<//>`}
            <//>`)}
        </div>
      </div>
      ${event && html`<${EventStrip} event=${event} image=${image} show=${show} />`}
      <div class="bar">
        <span class="grow cut soft">${covered.length > 1 && html`<b class="warn">For all ${covered.length} ${event ? "frames" : "shots"}</b>`}</span>
        <${DecisionButtons} images=${images} lead=${event?.lead ?? image} unlabelled=${unlabelled} done=${next} />
      </div>
    </section>`;
}

/** What the model makes of the image now, and whether that may change or has just changed. */
function Finding({ image, earlier, details }) {
  const { answer } = image;
  const words = answer && answerInWords(answer);
  const isUpdating = !image.unreadable && (isOutdated(image) || details?.outdated);
  const isOvertaken = details?.overtaken || isSaving(image.id) || ("copy" in image && isSaving(image.copy));
  const why = answer?.reason && `${sentence(answer.reason)} ${answer.label ? `Its likeliest class is ${answer.label}.` : "It matches no known kind."}`;
  const reason = why ?? words?.detail ?? (details && (isOvertaken ? "It is being checked." : sentence(details.reason)));
  const { limits } = store.state.rate;
  return html`
    <div class="finding">
      <p id="finding" class="headline ${(!isUpdating && words?.tone) || ""}"><bdi>${words?.headline ?? (image.label || "No label")}</bdi></p>
      <p id="freshness" role="status">
        ${isUpdating && html`<span class="updating">Updating… </span>`}
        ${earlier && html`<span class="warn">Changed from <bdi>${wordsOfChange(earlier, answer)}</bdi></span>`}
      </p>
      <p id="reason" class=${classes({ warn: "urgency" in image })}>${reason}</p>
      ${answer?.score !== undefined && limits && html`<p id="score" class="soft">It scores <b>${scoreText(answer.score)}</b>. ${limitsText(limits)}</p>`}
      ${details?.notes.map((note) => html`<p class="soft">${note}</p>`)}
    </div>`;
}

function wordsOfChange(earlier, now) {
  const { headline } = answerInWords(earlier);
  return headline === answerInWords(now).headline ? earlier.label ?? "no known kind" : headline;
}

function Strip({ ids, marked = [], captionOf, children }) {
  const images = ids.map((id) => store.images.get(id)).filter(Boolean);
  return html`
    <div class="strip">
      <div class="row">${children}</div>
      <div class="thumbnails">
        ${images.map((image) => html`
          <figure key=${image.id} title=${image.name} aria-busy=${isSaving(image.id)} class=${classes({ marked: marked.includes(image.id) })}>
            <${Picture} image=${image} />
            <figcaption class="caption"><bdi>${captionOf(image)}</bdi></figcaption>
          </figure>`)}
      </div>
    </div>`;
}
