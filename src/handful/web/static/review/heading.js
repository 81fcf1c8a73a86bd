// The heading of a section of thumbnails, with what can be done to those of them that it is still true of.

import { Button } from "../shared/controls.js";
import { html } from "../shared/ui.js";
import { counted, number } from "../shared/words.js";
import { counts } from "./catalogue.js";
import { acceptProposals, nameThem } from "./decisions.js";
import { EventButtons } from "./event-strip.js";
import { isOutdated } from "./freshness.js";
import { isSettled } from "./outbox.js";
import { store } from "./store.js";

function sizeOf({ kind, title, ids }, members, view) {
  const others = ids.length - members.length;
  const guesses = kind === "unknown" && store.images.get(members[0])?.answer?.guesses;
  const guess = guesses ? ` · may be ${guesses.join(", ")}` : "";
  if (kind !== "class") return `${counted(members.length, "image")}${others ? ` · ${number(others)} no longer` : ""}${guess}`;
  const { examples = 0, suspects = 0 } = counts().classes.get(title) ?? {};
  const size = counted(examples, "example");
  if (view.q || view.show) return `${number(members.length)} shown · ${size}`;
  return html`${size}${suspects > 0 && html` · <span class="warn">${counted(suspects, "suspect")}</span>`}`;
}

export function Heading({ section, members, view, onSelect }) {
  const { kind, title } = section;
  const images = () => members.map((id) => store.images.get(id));
  const off = !members.length || !isSettled(members[0]);
  const isUpdating = !off && isOutdated(store.images.get(members[0]));
  return html`
    <div class="heading row">
      <div class="grow">
        <h2 class="cut" title=${title}><bdi>${kind === "burst" ? `Burst of ${title}` : title}</bdi></h2>
        <span class="soft size cut">${sizeOf(section, members, view)}</span>
      </div>
      <${Button} class="plain select" aria-label=${`Select all in ${title}`} off=${off} onClick=${() => onSelect(members)}>Select all<//>
      ${kind === "event" && html`<${EventButtons} images=${images()} off=${off} />`}
      ${kind === "unknown" && html`<${Button} class="name" off=${off} onClick=${() => nameThem(images())}>Name ${number(members.length)}…<//>`}
      ${kind === "known" && html`
        <${Button} class="add" off=${off || isUpdating} title=${isUpdating ? "The model is working out its answers again." : null}
                   onClick=${() => acceptProposals(images(), { glance: true })}>Add all ${number(members.length)}<//>`}
    </div>`;
}
