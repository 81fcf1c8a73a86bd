// What surrounds every screen: the tabs, undo and redo, and whether all is saved.

import { Button } from "../shared/controls.js";
import { html } from "../shared/ui.js";
import { counted } from "../shared/words.js";
import { link } from "./address.js";
import { UndoButtons } from "./decisions.js";
import { openDialog } from "./dialog.js";
import { store, update } from "./store.js";

function showKeys() {
  openDialog("Keys", () => html`
    <dl class="keys">
      ${Object.entries(store.kind.keys).map(([keys, does]) => html`<dt>${keys.split(" ").map((key) => html`<kbd>${key}</kbd> `)}</dt><dd>${does}</dd>`)}
    </dl>`);
}

export function Header({ screen }) {
  const { name } = store.about;
  return html`
    <header>
      <h1 class="brand"><img src="static/shared/icon.svg" alt="Handful" width="24" height="24" /><bdi class="cut">${name}</bdi></h1>
      <nav class="tabs" aria-label="Screens">
        ${Object.entries(store.kind.screens()).map(([one, [title]]) => html`<a href=${link({ screen: one })} aria-current=${one === screen ? "page" : null}>${title}</a>`)}
      </nav>
      <div class="row tools">
        <${UndoButtons} />
        <${Button} class="with-keyboard" keys="?" onClick=${showKeys}>Keys<//>
      </div>
    </header>`;
}

export function Footer() {
  const { outbox, connected, message, state } = store;
  const unsaved = outbox.length && `${counted(outbox.length, "decision")} not saved`;
  return html`
    <footer class="row">
      <p id="message" class="grow cut" role="status" title=${message}>${message}</p>
      ${state.question && html`<a class="warn" href=${link({ screen: "model" })}>The model file is not being updated</a>`}
      <p id="saved" class=${connected ? "soft" : "bad"}>${connected ? (unsaved ? "Saving…" : "All saved") : unsaved || "No server"}</p>
    </footer>`;
}

/** It floats over the header, so that nothing has to make room for it. */
export function Alert() {
  const { connected, outbox, alert, state } = store;
  const waiting = outbox.length ? ` Keep this page open: it will then save the last ${counted(outbox.length, "decision")}.` : "";
  const text = connected ? alert ?? state.problem : `The server does not answer. Start handful review again.${waiting}`;
  return html`
    <div role="alert">
      ${text && html`
        <div id="alert" class="alert row">
          <p class="grow">${text}</p>
          ${connected && alert && html`<${Button} onClick=${() => update({ alert: null })}>Dismiss<//>`}
        </div>`}
    </div>`;
}
