// What has been done, newest first, and what has been undone and can be done again.

import { html } from "../shared/ui.js";
import { link } from "./address.js";
import { store } from "./store.js";

const when = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

function Step({ step, undone }) {
  const image = store.images.get(step.subject);
  const text = undone ? html`<s>${step.text}</s> (undone)` : step.text;
  return html`
    <li class="row">
      <span class="grow">${image ? html`<a href=${link(store.kind.viewOf(image))}>${text}</a>` : text}</span>
      <time class="soft">${when.format(1000 * step.time)}</time>
    </li>`;
}

export function HistoryScreen() {
  const { done, undone } = store.state.history;
  return html`
    <div class="sheet" data-home tabindex="0" role="group" aria-label="History">
      <section class="card history">
        <h2>Your decisions, newest first</h2>
        <ol id="history">
          ${undone.map((step) => html`<${Step} step=${step} undone />`)}
          ${done.toReversed().map((step) => html`<${Step} step=${step} />`)}
        </ol>
        ${!done.length && !undone.length && html`<p class="soft">There are none yet.</p>`}
      </section>
    </div>`;
}
