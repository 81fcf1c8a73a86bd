// Starts the page, and draws the screen that the address names.

import { onDrop } from "../shared/files.js";
import { listenForShortcuts } from "../shared/shortcuts.js";
import { html, render } from "../shared/ui.js";
import { view } from "./address.js";
import { Browser } from "./browser.js";
import { Alert, Footer, Header } from "./frame.js";
import { HistoryScreen } from "./history.js";
import { takeFiles } from "./intake.js";
import { Labelling } from "./labelling.js";
import { ModelScreen } from "./model.js";
import { follow, Refusal, Silence } from "./server.js";
import { drawWith, store, update } from "./store.js";

const SCREENS = { examples: Browser, new: Browser, label: Labelling, model: ModelScreen, history: HistoryScreen };

function Page() {
  if (!store.state.version) return html`<${Alert} />`;
  const shown = view();
  document.title = `${store.about.name} · Handful review`;
  document.body.dataset.pending = [...store.state.pending, ...store.outbox.map(() => "saving")].join(" ");
  return html`
    <${Header} screen=${shown.screen} />
    <main><${SCREENS[shown.screen]} key=${shown.screen} view=${shown} /></main>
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
addEventListener("resize", keepFocus);
addEventListener("unhandledrejection", (event) => {
  if (event.reason instanceof Refusal) update({ alert: event.reason.message });
  if (event.reason instanceof Refusal || event.reason instanceof Silence) event.preventDefault();
});
drawWith(() => render(html`<${Page} />`, document.body));
listenForShortcuts();
onDrop(takeFiles);
follow();
