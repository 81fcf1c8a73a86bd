// Starts the page, and draws the screen that the address names.

import { onDrop } from "../shared/files.js";
import { listenForShortcuts } from "../shared/shortcuts.js";
import { html, render } from "../shared/ui.js";
import { view } from "./address.js";
import { BOXES } from "./boxes/kind.js";
import { Alert, Footer, Header } from "./frame.js";
import { follow, Refusal, Silence } from "./server.js";
import { drawWith, store, update } from "./store.js";
import { WHOLE_IMAGES } from "./whole-images.js";

/**
 * A kind of review has its `screens()`, each a title and a component, and the `keys` to list. `classSizes()` gives the
 * classes to choose from. `viewOf(image)` is where the history leads, `turnTo(image)` shows what an undo is about, and
 * `takeFiles` gets what is dropped.
 */
const kindOfReview = () => (store.about.boxes ? BOXES : WHOLE_IMAGES);

function Page() {
  if (!store.state.version) return html`<${Alert} />`;
  store.kind = kindOfReview();
  const shown = view();
  const [, Screen] = store.kind.screens()[shown.screen];
  document.title = `${store.about.name} · Handful review`;
  document.body.dataset.pending = [...store.state.pending, ...store.outbox.map(() => "saving")].join(" ");
  return html`
    <${Header} screen=${shown.screen} />
    <main><${Screen} key=${shown.screen} view=${shown} /></main>
    <${Footer} />
    <${Alert} />
    ${store.dialog?.()}`;
}

/** If what had the focus has gone, the main part of the screen takes it, so that the keys never go dead. */
function keepFocus() {
  const isVisible = (element) => element.checkVisibility({ visibilityProperty: true });
  if (document.activeElement !== document.body && isVisible(document.activeElement)) return;
  const homes = document.querySelectorAll(store.dialog ? "dialog[open] button" : "[data-home]");
  [...homes].find(isVisible)?.focus({ preventScroll: true });
}

new MutationObserver(keepFocus).observe(document.body, { childList: true, subtree: true });
addEventListener("focusout", () => setTimeout(() => document.hasFocus() && keepFocus()));
addEventListener("mouseup", keepFocus); // The timer above may be late, on a busy machine.
addEventListener("resize", keepFocus);
addEventListener("unhandledrejection", (event) => {
  if (event.reason instanceof Refusal) update({ alert: event.reason.message });
  if (event.reason instanceof Refusal || event.reason instanceof Silence) event.preventDefault();
});
drawWith(() => render(html`<${Page} />`, document.body));
listenForShortcuts();
onDrop((...dropped) => (store.kind ?? WHOLE_IMAGES).takeFiles(...dropped));
follow();
