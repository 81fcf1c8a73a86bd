// All the images with their boxes, suspects first.

import { classes, html, useLayoutEffect, useMemo, useRef, useState } from "../../shared/ui.js";
import { counted } from "../../shared/words.js";
import { go } from "../address.js";
import { folded } from "../catalogue.js";
import { Grid, useGrid } from "../grid.js";
import { MOVES } from "../selection.js";
import { store } from "../store.js";
import { fileName, Picture } from "../tile.js";
import { Outlines } from "./canvas.js";
import { boxesOf, frames, heldOrder, objectsOf, suspectsOf } from "./frames.js";
import { isChecking, WhatIsLeft } from "./panel.js";

function badgeOf(frame) {
  if (frame.excluded) return ["left out", "plain"];
  if (frame.error) return ["unreadable", "warn"];
  if (!frame.finished) return [objectsOf(frame).length ? "not finished" : "to box", "plain"];
  const suspects = suspectsOf(frame).length;
  return suspects ? [counted(suspects, "suspect"), isChecking() ? "outdated" : "warn"] : [counted(objectsOf(frame).length, "box", "boxes"), "good"];
}

export function FrameList({ view }) {
  const scroller = useRef();
  const [cursor, setCursor] = useState(null);
  const sections = useMemo(() => {
    const words = folded(view.q ?? "").split(/\s+/);
    const textOf = (frame) => folded([frame.name, ...objectsOf(frame).map(({ label }) => label)].join("\n"));
    return [{ key: "all", ids: heldOrder(true).filter((id) => words.every((word) => textOf(frames().get(id)).includes(word))) }];
  }, [view.q, store.state.run]);
  const grid = useGrid(scroller, sections);
  const [{ ids }] = sections;
  const tabStop = grid.boxes.has(cursor) ? cursor : ids[0];
  const [wanted, setWanted] = useState(null); // a thumbnail that should get the focus once it exists
  useLayoutEffect(() => void (wanted && document.getElementById(`tile-${wanted.id}`)?.focus()), [wanted]);

  const onKeyDown = (event) => {
    const isSearch = event.target.id === "search";
    if (store.dialog || event.altKey || !(isSearch ? ["Enter", "ArrowDown", "Escape"] : MOVES).includes(event.key)) return;
    event.preventDefault();
    if (event.key === "Escape") return go({ q: null }), scroller.current.focus();
    const id = isSearch ? ids[0] : grid.neighbour(cursor, event.key);
    setCursor(id);
    setWanted({ id });
  };
  useLayoutEffect(() => {
    document.addEventListener("keydown", onKeyDown);
    return () => document.removeEventListener("keydown", onKeyDown);
  });
  const heading = () => html`<h2 class="heading row">${counted(ids.length, "image")}${view.q && " found"}</h2>`;
  const tile = (id) => {
    const frame = frames().get(id);
    const [badge, tone] = badgeOf(frame);
    return html`
      <div class=${classes({ tile: true, current: id === cursor, excluded: frame.excluded, suspect: suspectsOf(frame).length })}>
        <button id=${`tile-${id}`} tabindex=${id === tabStop ? 0 : -1} title=${frame.name} aria-label=${`${frame.name}, ${badge}`}
                onFocus=${() => setCursor(id)} onClick=${() => go({ screen: "draw", image: id })}>
          <${Picture} image=${frame} />
          <${Outlines} boxes=${boxesOf(frame)} size=${frame.size} />
          <span class="badge ${tone}">${badge}</span>
          <span class="caption"><bdi>${fileName(frame)}</bdi></span>
        </button>
      </div>`;
  };
  return html`
    <div class="listing frame-list">
      <div class="toolbar">
        <input id="search" type="search" aria-label="Search file names and classes" aria-keyshortcuts="/" dir="auto" placeholder="Search"
               autocomplete="off" value=${view.q ?? ""} onInput=${({ target }) => go({ q: target.value }, { small: Boolean(view.q) })} />
      </div>
      <div class="scroller" ref=${scroller} tabindex="-1" data-home onScroll=${grid.measure}>
        <${Grid} grid=${grid} kept=${tabStop} heading=${heading} tile=${tile} />
        <div class="list-end"><${WhatIsLeft} /></div>
      </div>
    </div>`;
}
