// The filters and the classes, which combine: links beside the list, or on a small screen two menus above it.

import { Button } from "../shared/controls.js";
import { classes, html } from "../shared/ui.js";
import { number } from "../shared/words.js";
import { go, link } from "./address.js";
import { counts, filterName, filtersOf, folded } from "./catalogue.js";
import { useHeldOrder } from "./layout.js";
import { store } from "./store.js";

/** What a view is limited to: the key of each limit in the address, and its name. */
export function limitsOf(view) {
  const texts = {
    show: filterName(view) !== "all" && filtersOf(view.screen)[view.show][0],
    class: view.class && `the class ${view.class}`,
    group: view.group && "one burst",
    q: view.q && `“${view.q}”`,
  };
  return Object.entries(texts).filter(([, text]) => text).map(([key, text]) => ({ key, text }));
}

function filterItems(view, choices) {
  return Object.entries(filtersOf(view.screen)).map(([name, [text]]) => ({ value: name === "all" ? "" : name, text, count: choices.filters[name] }));
}

function useClassItems(view, choices, address) {
  const labels = useHeldOrder([...counts().classes.keys(), view.class].filter(Boolean), `${address} ${store.refreshes} ${store.state.run}`);
  return ["", ...labels].map((label) => ({
    value: label,
    text: label || "Every class",
    count: choices.classes.get(label) ?? 0,
    suspects: view.screen === "examples" && counts().classes.get(label)?.suspects,
  }));
}

const chosenIn = (view) => ({ show: filterName(view) === "all" ? "" : view.show, class: view.class ?? "" });

export function Sidebar({ view, choices, address, children }) {
  const item = (key) => ({ value, text, count, suspects }) => html`
    <li key=${value}>
      <a href=${link({ ...view, image: null, [key]: value })} aria-current=${chosenIn(view)[key] === value ? "true" : null} title=${text}
         class=${classes({ none: !count })}>
        <bdi class="cut grow">${text}</bdi>
        ${suspects > 0 && html`<span class="dot" role="img" aria-label="has suspects"></span>`}
        <span class="count">${number(count)}</span>
      </a>
    </li>`;
  const [every, ...labels] = useClassItems(view, choices, address);
  const found = labels.filter(({ value, count }) => count || value === view.class || folded(value).includes(folded(view.q ?? "").trim()));
  return html`
    <nav class="sidebar" aria-label="Filters and classes">
      <ul id="filters">${filterItems(view, choices).map(item("show"))}</ul>
      ${children}
      ${labels.length > 0 && html`<h2>Classes</h2><ul>${item("class")(every)}</ul>`}
      <ul id="classes">${found.map(item("class"))}</ul>
    </nav>`;
}

export function Menus({ view, choices, address }) {
  const menu = (name, key, items) => html`
    <select aria-label=${name} value=${chosenIn(view)[key]} onChange=${({ target }) => go({ [key]: target.value })}>
      ${items.map(({ value, text, count }) => html`<option key=${value} value=${value}>${text} (${number(count)})</option>`)}
    </select>`;
  return html`
    <div class="menus">
      ${menu("Show", "show", filterItems(view, choices))}
      ${menu("Class", "class", useClassItems(view, choices, address))}
    </div>`;
}

/** Says what the list, and so any search, is limited to. Each limit is a button that lifts it. */
export function Limits({ view }) {
  const limits = limitsOf(view).filter(({ key }) => key !== "q");
  return limits.length > 0 && html`
    <div id="limits" class=${classes({ row: true, "in-menus": !view.group })}>
      <span class="soft">Limited to</span>
      ${limits.map(({ key, text }) => html`
        <${Button} key=${key} title=${text} aria-label=${`Lift the limit to ${text}`} onClick=${() => go({ [key]: null })}>
          <bdi class="cut">${text}</bdi> ×
        <//>`)}
    </div>`;
}
