// An event as a strip of its frames, and the means to decide for all of them.

import { Button } from "../shared/controls.js";
import { classes, html, useLayoutEffect, useRef } from "../shared/ui.js";
import { counted, number } from "../shared/words.js";
import { isExcluded, proposalFor } from "./catalogue.js";
import { acceptProposals, nameThem } from "./decisions.js";
import { events } from "./events.js";
import { isOutdated } from "./freshness.js";
import { isSaving } from "./outbox.js";
import { store, update } from "./store.js";
import { badgeOf, Picture } from "./tile.js";

const MOST_SHOWN = 60; // frames on each side of the one in the viewer

const stateOf = (image) => `${isExcluded(image)} ${image.label}`;
const clock = (second) => (second < 60 ? `${second} s` : `${Math.floor(second / 60)}:${String(Math.floor(second % 60)).padStart(2, "0")}`);

/**
 * The event of the image in the viewer, or null. Photos that were found to show one object are a burst instead.
 *
 * A decision for all of it covers the frames that stand as this one does, so it overrules none about a single frame.
 * Until the user has chosen, only a single clip without a label is decided as a whole: photos that follow each other
 * closely may well show different things, and a suspect among a clip's frames is often the one without the animal.
 */
export function useEvent(image) {
  const frames = events().get(image.event?.title) ?? [];
  if (frames.length < 2 || ("group" in image && !image.name.includes("#t="))) return null;
  const isWhole = store.wholeEvents ?? (image.event.oneClip && !image.label);
  const alike = isWhole ? frames.filter((frame) => frame === image || (stateOf(frame) === stateOf(image) && !isSaving(frame.id))) : [image];
  return { frames, isWhole, covered: alike.map(({ id }) => id), lead: alike.find((frame) => frame.leads) ?? image };
}

export function EventStrip({ event, image, show }) {
  const list = useRef();
  const { frames, isWhole, covered } = event;
  const index = frames.indexOf(image);
  useLayoutEffect(() => void list.current.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" }), [image.id]);
  const frame = (one) => {
    const [badge, tone] = badgeOf(one);
    return html`
      <button key=${one.id} type="button" title=${one.name} aria-label=${[one.name, badge].filter(Boolean).join(", ")}
              aria-current=${one === image ? "true" : null} onClick=${() => show(one.id)}
              class=${classes({ marked: isWhole && covered.includes(one.id), excluded: isExcluded(one) })}>
        <${Picture} image=${one} />
        ${badge && html`<span class="badge ${tone}"><bdi>${badge}</bdi></span>`}
        <span class="caption"><bdi>${[clock(one.event.second), one.leads && !one.label ? "decides" : one.label].filter(Boolean).join(" · ")}</bdi></span>
      </button>`;
  };
  return html`
    <div id="event" class="event" role="group" aria-labelledby="event-title">
      <div class="row">
        <h3 id="event-title" class="cut" title=${image.event.title}><bdi>${image.event.title}</bdi></h3>
        <span class="grow soft">${counted(frames.length, "frame")}</span>
        <${Button} id="whole-event" keys="B" aria-pressed=${isWhole} onClick=${() => update({ wholeEvents: !isWhole })}>Decide for all<//>
      </div>
      <div class="frames" ref=${list}>${frames.slice(Math.max(index - MOST_SHOWN, 0), index + MOST_SHOWN + 1).map(frame)}</div>
    </div>`;
}

/** For an event's heading in the list. Its new images are added to the class of the frame that decides it. */
export function EventButtons({ images, off }) {
  const lead = images.find((image) => image?.leads && !image.label);
  const proposal = lead && proposalFor(lead);
  return html`
    <${Button} class="name" off=${off} onClick=${() => nameThem(images)}>Name ${number(images.length)}…<//>
    ${proposal && html`
      <${Button} class="add to-class" title=${proposal} off=${off || isOutdated(lead)} onClick=${() => acceptProposals(images, { lead, glance: true })}>
        Add all to <bdi>${proposal}</bdi>
      <//>`}`;
}
