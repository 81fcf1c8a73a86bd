// One thumbnail, with its name and what is known about it now.

import { classes, html } from "../shared/ui.js";
import { DECISIONS, percent } from "../shared/words.js";
import { counts, isExcluded, proposalFor } from "./catalogue.js";
import { isOutdated } from "./freshness.js";
import { isSaving } from "./outbox.js";
import { pictureUrl } from "./server.js";
import { store } from "./store.js";

const VERDICTS = { outlier: "fits no class", duplicate: "copy" };

export const fileName = (image) => image.name.slice(image.name.lastIndexOf("/") + 1);
export const scoreText = (score) => score.toFixed(score < 10 ? 2 : 0);

/** [text, tone] of the model's opinion, or nothing if it has none. */
function opinionOf(image, underItsClass) {
  const { answer } = image;
  if (image.suggested) return [`${image.suggested}?`, "warn"];
  if (image.verdict in VERDICTS) return [VERDICTS[image.verdict], "urgency" in image ? "warn" : "plain"];
  if (!answer) return [];
  const kind = answer.label && answer.decision === "fail" ? `: ${answer.label}` : "";
  if (answer.decision) return [`${answer.decision}${kind}`, DECISIONS[answer.decision].tone];
  if (answer.status !== "known") return ["unknown", "warn"];
  return [`${underItsClass ? "" : `${answer.label} `}${percent(answer.confidence)}`, "plain"];
}

/** [text, tone], or nothing if all is as usual. An opinion that is being worked out again has the tone "outdated". */
export function badgeOf(image, underItsClass = false) {
  const { decision, label } = image;
  if (isSaving(image.id)) return store.connected ? ["saving…", "plain"] : ["not saved", "bad"];
  if (isExcluded(image)) return [label ? "excluded" : "set aside", "plain"];
  if (image.unreadable) return ["unreadable", "warn"];
  const [opinion, tone] = opinionOf(image, underItsClass);
  if (opinion) return [opinion, isOutdated(image) ? "outdated" : tone];
  return decision ? [decision === "kept" ? "kept" : `→ ${label}`, "good"] : [];
}

export function Picture({ image }) {
  if (image.unreadable) return html`<span class="picture soft">no picture</span>`;
  return html`<img class="picture" src=${pictureUrl(image.id)} alt="" draggable=${false} />`;
}

/** With Shift, a press must not move the focus, because the range starts where the focus was. */
const holdFocus = (event) => event.shiftKey && event.preventDefault();

/** `current` marks the thumbnail that the keys act on. If its `image` has left the page, it only holds the place. */
export function Tile({ id, image, current, selected, changed, tabStop, showsFolder, underItsClass, onClick, onSelect, onFocus }) {
  const button = { id: `tile-${id}`, tabindex: tabStop ? 0 : -1, onClick, onFocus };
  if (!image) {
    return html`
      <div class=${classes({ tile: true, current })}>
        <button ...${button}><span class="picture soft">no longer here</span><span class="caption"></span></button>
      </div>`;
  }
  const [badge, tone] = badgeOf(image, underItsClass);
  const shots = counts().groups.get(image.group)?.length;
  const corner = shots ? `×${shots}` : image.answer?.score !== undefined && scoreText(image.answer.score);
  const proposal = proposalFor(image) && `proposed: ${proposalFor(image)}`;
  const name = [image.name, badge, proposal, changed && "changed", tone === "outdated" && "updating", selected && "selected"].filter(Boolean);
  return html`
    <div class=${classes({ tile: true, current, selected, changed, excluded: isExcluded(image), suspect: "urgency" in image })}
         onMouseDown=${holdFocus}>
      <button ...${button} title=${image.name} aria-label=${name.join(", ")}>
        <${Picture} image=${image} />
        ${badge && html`<span class="badge ${tone}"><bdi>${badge}</bdi></span>`}
        ${changed && html`<span class="change">changed</span>`}
        ${corner && html`<span class="shots">${corner}</span>`}
        <span class="caption"><bdi>${showsFolder ? image.name : fileName(image)}</bdi></span>
      </button>
      <input type="checkbox" tabindex="-1" aria-label=${`Select ${image.name}`} checked=${selected} onClick=${onSelect} />
    </div>`;
}
