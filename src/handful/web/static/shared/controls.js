// Buttons. A shortcut is a button's key, so it can do nothing that the screen does not show.

import { picked } from "./files.js";
import { html, useRef } from "./ui.js";

const KEY_CAPS = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", Escape: "Esc", "Shift+U": "⇧U" };

/** `off` disables it without taking its focus. `keys` are as in aria-keyshortcuts, and the first is shown. */
export function Button({ keys, off = false, quiet = false, onClick, children, ...attributes }) {
  const key = keys?.split(" ")[0];
  return html`
    <button type="button" aria-keyshortcuts=${keys} aria-disabled=${off} onClick=${off ? null : onClick} ...${attributes}>
      <span>${children}</span>
      ${key && !quiet && html`<kbd aria-hidden="true">${KEY_CAPS[key] ?? key}</kbd>`}
    </button>`;
}

/** `input` holds further attributes of the file input. */
export function FileButton({ take, input, ...button }) {
  const chooser = useRef();
  const chosen = ({ target }) => {
    take([...target.files].map((file) => picked(file)));
    target.value = "";
  };
  return html`
    <${Button} onClick=${() => chooser.current.click()} ...${button} />
    <input ref=${chooser} type="file" hidden onChange=${chosen} ...${input} />`;
}
