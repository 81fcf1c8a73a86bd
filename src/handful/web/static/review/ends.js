// What the page says where a list or the labelling ends: why it ends there, and what is left to do.

import { Button } from "../shared/controls.js";
import { html } from "../shared/ui.js";
import { counted } from "../shared/words.js";
import { go, link } from "./address.js";
import { counts, matching } from "./catalogue.js";
import { isArriving } from "./layout.js";
import { limitsOf } from "./sidebar.js";
import { store } from "./store.js";

function WhatIsLeft() {
  const { examples, new: unlabelled } = counts().filters;
  const jobs = [
    [examples.attention, "suspect", "suspects", { screen: "examples", show: "attention" }],
    [unlabelled.all, "image without a label", "images without a label", { screen: "new" }],
    [unlabelled.unreadable, "unreadable file", "unreadable files", { screen: "new", show: "unreadable" }],
  ].filter(([count]) => count);
  const isChecking = store.outbox.length > 0 || store.state.outdated.includes("findings") || store.state.reading;
  const links = jobs.map(([count, one, many, view], place) => html`${place > 0 && ", "}<a href=${link(view)}>${counted(count, one, many)}</a>`);
  return html`
    <p id="left" class="soft">
      ${jobs.length ? html`Left to do: ${links}.` : isChecking ? "Checking what is left…" : "Nothing is left to do."}
    </p>`;
}

function Invitation() {
  return html`
    <p class="headline">Drop images or folders anywhere</p>
    <p class="soft">They are sorted on this computer. Go through the doubtful ones, or add them to the examples.</p>`;
}

export function ListEnd({ view, layout }) {
  const limits = limitsOf(view).filter(({ key }) => key !== "q");
  const within = limits.length ? ` in ${limits.map(({ text }) => text).join(" and ")}` : "";
  const everywhere = { screen: view.screen, order: view.order, q: view.q };
  const elsewhere = view.q && limits.length ? matching(everywhere).length - layout.matches : 0;
  const reason = () => {
    if (view.screen === "new" && (store.drop?.busy || store.state.reading)) return html`<p>More images are being read…</p>`;
    if (layout.matches) return null;
    if (view.screen === "new" && within && isArriving()) return html`<p>Sorting…</p>`;
    if (layout.ids.length) return html`<p>You have been through this list.</p>`;
    if (view.q) return html`<p>Nothing matches “<bdi>${view.q}</bdi>”${within}.</p>`;
    return view.screen === "new" && !within ? html`<${Invitation} />` : html`<p>There are no images${within}.</p>`;
  };
  return html`
    <div class="list-end ${layout.ids.length ? "" : "empty"}">
      ${reason()}
      ${elsewhere > 0 && html`<${Button} id="everywhere" onClick=${() => go(everywhere)}>Search everywhere: ${counted(elsewhere, "more", "more")}<//>`}
      <${WhatIsLeft} />
    </div>`;
}

export function LabellingEnd() {
  const { all: remaining } = counts().filters.new;
  const reason = () => {
    if (remaining && (isArriving() || store.outbox.length) && !store.state.problem) return html`<p>Choosing what to label next…</p>`;
    if (!remaining) return store.about.loose ? html`<p class="headline">No image waits for a label</p>` : html`<${Invitation} />`;
    return html`
      <p class="headline">There is nothing more to ask</p>
      <p class="soft">The other images are near-copies of some that you have seen, so labelling them would teach the model little.</p>`;
  };
  return html`<div class="step" tabindex="-1" data-home><div class="list-end empty">${reason()}<${WhatIsLeft} /></div></div>`;
}
