// The cursor and the selection in a list of thumbnails, by mouse and keyboard, as in a file manager.

import { keyName } from "../shared/shortcuts.js";
import { useLayoutEffect, useRef, useState } from "../shared/ui.js";
import { go } from "./address.js";
import { store } from "./store.js";

const NONE = new Set();
const FIELD = "input:not([type=checkbox]), select";
export const MOVES = ["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown", "PageUp", "PageDown", "Home", "End"];
const scrolled = new Map(); // by address, how far its list was scrolled

/** The state, which the layout depends on. `useNavigation` moves it. */
export function useSelection() {
  const [cursor, setCursor] = useState(null);
  const [selected, setSelected] = useState(NONE);
  const range = useRef(); // while Shift extends a range: where it began, and what was selected before
  const select = (ids) => {
    range.current = null;
    setSelected(ids.length ? new Set(ids) : NONE);
  };
  const toggle = (some) => {
    const toggled = new Set(some);
    select(some.every((id) => selected.has(id)) ? [...selected].filter((id) => !toggled.has(id)) : [...selected, ...some]);
  };
  const extend = (ids, id) => {
    range.current ??= { anchor: ids.includes(cursor) ? cursor : id, before: selected };
    const [first, last] = [ids.indexOf(range.current.anchor), ids.indexOf(id)].sort((a, b) => a - b);
    setSelected(new Set([...range.current.before, ...ids.slice(first, last + 1)]));
  };
  const endRange = () => (range.current = null);
  return { cursor, setCursor, selected, select, toggle, extend, endRange };
}

/** Keeps the cursor, the focus and the scroll position in step with the layout, and gives the list its keys. */
export function useNavigation({ scroller, layout, grid, selection, open }) {
  const { cursor, setCursor } = selection;
  const [wanted, setWanted] = useState(null); // a thumbnail that should get the focus once it exists
  const focus = (id) => {
    setCursor(id ?? null);
    setWanted({ id });
  };
  useLayoutEffect(() => {
    if (!wanted) return;
    const tile = document.getElementById(`tile-${wanted.id}`);
    (tile ?? scroller.current).focus({ preventScroll: true });
    tile?.scrollIntoView({ block: "nearest" });
    grid.measure();
  }, [wanted]);

  const before = useRef({ ids: [] }).current;
  const hadFocus = Boolean(scroller.current?.contains(document.activeElement)); // before its thumbnail is taken away
  useLayoutEffect(() => {
    if (!grid.isMeasured) return;
    const isAnother = before.address !== layout.address;
    if (isAnother) scroller.current.scrollTop = scrolled.get(layout.address) ?? 0;
    grid.measure();
    selection.select([]);
    const place = before.ids.indexOf(cursor);
    const nearest = isAnother || place < 0 ? [cursor] : [...before.ids.slice(place), ...before.ids.slice(0, place).reverse()];
    const survivor = nearest.find((id) => grid.boxes.has(id));
    if (hadFocus && !open) focus(survivor);
    else setCursor(isAnother ? null : survivor);
    before.address = layout.address;
  }, [layout.generation, grid.isMeasured]);
  useLayoutEffect(() => {
    if (before.open && !open) focus(grid.boxes.has(before.open) ? before.open : null);
    if (open) layout.touch();
    Object.assign(before, { ids: layout.ids, open: open?.id });
  });

  const moveTo = (id, { shiftKey } = {}) => {
    layout.touch();
    if (shiftKey && id) selection.extend(layout.ids, id);
    else selection.endRange();
    focus(id);
  };
  const onKeyDown = (event) => {
    if (open || store.dialog || event.defaultPrevented || event.altKey || event.isComposing) return;
    const { key, target } = event;
    const name = keyName(event);
    const inList = scroller.current.contains(target) && !target.closest(".heading, .list-end");
    if (target.matches(FIELD)) {
      const isSearch = target.id === "search";
      if (key === "Escape" && isSearch) go({ q: null });
      if (key === "Escape") focus(isSearch ? null : cursor);
      else if (isSearch && (key === "Enter" || key === "ArrowDown")) layout.ids.length && moveTo(layout.ids[0]);
      else return;
    } else if (MOVES.includes(key)) moveTo(grid.neighbour(cursor, key), event);
    else if (name === "Control+A") selection.select(layout.sections.flatMap(layout.members));
    else if (inList && !target.closest(".tile") && (name === "Enter" || name === "Space")) moveTo(grid.neighbour(cursor, null));
    else if (inList && name === "Space") selection.toggle([cursor]);
    else return;
    event.preventDefault();
  };
  useLayoutEffect(() => {
    document.addEventListener("keydown", onKeyDown);
    return () => document.removeEventListener("keydown", onKeyDown);
  });

  const pick = (id, event) => {
    if (!event.shiftKey) selection.toggle([id]);
    moveTo(id, event);
  };
  const onScroll = () => {
    scrolled.set(layout.address, scroller.current.scrollTop);
    grid.measure();
  };
  return { pick, onScroll };
}
