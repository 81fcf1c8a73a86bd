// A titled row of thumbnails, which shows a page at a time and is one stop of the Tab key.

import { element, picture, reconcile, setText } from "./dom.js";

const FIRST_PAGE = 20;
const NEXT_PAGE = 200;

export function createRow(...extras) {
  const parts = {
    title: element("h3"),
    size: element("p", { className: "soft" }),
    warning: element("p", { className: "warn" }),
    tiles: element("div", { className: "tiles" }),
    more: element("button", { className: "more" }),
  };
  const heading = element("div", {}, parts.title, parts.size, parts.warning);
  const row = element("section", { className: "row" }, heading, parts.tiles, parts.more, ...extras);
  parts.more.onclick = () => {
    const before = row.shown;
    row.shown += NEXT_PAGE;
    row.redraw();
    parts.tiles.children[before].focus();
  };
  return Object.assign(row, { parts, shown: FIRST_PAGE });
}

/** `dress(tile, image)` sets a thumbnail's state, and returns its badge. */
export function fillRow(row, { title, size, warning = "" }, images, dress) {
  const { parts } = row;
  setText(parts.title, title);
  setText(parts.size, size);
  setText(parts.warning, warning);
  row.redraw = () => {
    reconcile(parts.tiles, images.slice(0, row.shown), (image) => image.id, createTile, (tile, image) => {
      tile.image = image;
      setText(tile.lastChild, dress(tile, image));
      const stop = tile === parts.tiles.firstChild ? 0 : -1;
      if (tile.tabIndex !== stop) tile.tabIndex = stop;
    });
    const rest = images.length - row.shown;
    parts.more.hidden = rest <= 0;
    if (rest > 0) setText(parts.more, rest > NEXT_PAGE ? `Show ${NEXT_PAGE} of ${rest} more` : `Show ${rest} more`);
  };
  row.redraw();
}

function createTile(image) {
  const badge = element("span", { className: "badge" });
  return element("button", { className: "tile", title: image.name }, picture(image), badge);
}

/** Runs `redraw`, and gives the focus back to its thumbnail if that has moved. */
export function keepingFocus(container, redraw) {
  const focused = document.activeElement;
  redraw();
  if (!focused?.matches(".tile") || document.activeElement === focused) return;
  focusTile(container, focused.key);
}

export function focusTile(container, id) {
  const tiles = [...container.querySelectorAll(".tile")];
  (tiles.find((tile) => tile.key === id) ?? tiles[0])?.focus({ preventScroll: true });
}

/** Moves the focus from a thumbnail in the direction of an arrow key. */
export function moveFocus(tile, key) {
  const tiles = [...tile.parentElement.children];
  const columns = getComputedStyle(tile.parentElement).gridTemplateColumns.split(" ").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[key];
  const index = tiles.indexOf(tile);
  const row = tile.closest(".row")[step < 0 ? "previousElementSibling" : "nextElementSibling"];
  const beyond = [...(row?.parts.tiles.children ?? [])];
  const across = { ArrowLeft: -1, ArrowRight: 0 }[key] ?? Math.min(index % columns, beyond.length - 1);
  (tiles[index + step] ?? beyond.at(across))?.focus();
}
