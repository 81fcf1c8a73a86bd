// The view lives in the address, such as #examples?show=attention&class=gear, so Back, reload and bookmarks work.

import { store, update } from "./store.js";

/** { screen, show, class, group, q, order, image, as }, of which all but the screen may be missing. */
export function view() {
  const [screen, query] = location.hash.slice(1).split("?");
  return { ...Object.fromEntries(new URLSearchParams(query)), screen: Object.hasOwn(store.kind.screens(), screen) ? screen : store.about.opens };
}

export function link({ screen, ...rest }) {
  const query = new URLSearchParams(Object.entries(rest).filter(([, value]) => value)).toString();
  return `#${screen}${query && "?"}${query}`;
}

/** Changes part of the view. A small step, such as a typed letter, leaves no entry for Back. */
export function go(changes, { small = false } = {}) {
  const next = changes.screen ? changes : { ...view(), ...changes };
  if (link(next) !== location.hash) history[small ? "replaceState" : "pushState"](null, "", link(next));
  update();
}

addEventListener("popstate", () => update({ dialog: null }));
