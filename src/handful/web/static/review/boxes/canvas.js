// An image with its boxes, on which the pointer and the arrow keys draw, choose, move and resize.

import { classes, html, useLayoutEffect, useMemo, useRef, useState } from "../../shared/ui.js";
import { pictureUrl } from "../server.js";
import { store } from "../store.js";
import { areaOf, colourOf, keyOf } from "./frames.js";

const LEAST_SIDE = 2; // pixels of the image
const LEAST_DRAG = 5; // pixels of the screen; a shorter drag is a click
const STEPS_A_SIDE = 20; // An arrow key moves a box by this part of its shorter side,
const HELD_STEPS = 4; // and by so many such steps while it is held.
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const HANDLES = { nw: [0, 1], n: [1], ne: [2, 1], e: [2], se: [2, 3], s: [3], sw: [0, 3], w: [0] }; // the corners' places that each moves

const within = (value, low, high) => Math.min(Math.max(value, low), high);
const holds = ([x0, y0, x1, y1], [x, y]) => x0 <= x && x <= x1 && y0 <= y && y <= y1;

/** The corners in order, within the image, and rounded as the server keeps them. */
export function tidy(corners, size) {
  const [[x0, x1], [y0, y1]] = size.map((side, axis) => {
    const low = within(Math.min(corners[axis], corners[axis + 2]), 0, side - LEAST_SIDE);
    return [low, within(Math.max(corners[axis], corners[axis + 2]), low + LEAST_SIDE, side)];
  });
  return [x0, y0, x1, y1].map((value) => Math.round(10 * value) / 10);
}

/** As far along `way` as the image allows. */
function moved(corners, way, size) {
  const allowed = way.map((length, axis) => within(length, -corners[axis], size[axis] - corners[axis + 2]));
  return corners.map((value, place) => value + allowed[place % 2]);
}

const stretched = (corners, way, places) => corners.map((value, place) => value + (places.includes(place) ? way[place % 2] : 0));
const lookOf = (box) => `${colourOf(box.label)} ${classes({ proposed: !box.by, faint: box.faint, suspect: box.suspect })}`;

/** The outlines of boxes, over a picture that fills the same place. A box that nobody has drawn or accepted has no `by`. */
export function Outlines({ boxes, size }) {
  const outline = (box) => {
    const [x, y, right, bottom] = box.corners;
    const place = { x, y, width: right - x, height: bottom - y };
    return html`<g key=${keyOf(box)} class=${lookOf(box)}><rect class="halo" ...${place} /><rect ...${place} /></g>`;
  };
  return html`<svg class="outlines" viewBox="0 0 ${size[0]} ${size[1]}" aria-hidden="true">${boxes.map(outline)}</svg>`;
}

function Marker({ box, size, withHandles, movable }) {
  const [left, top, right, bottom] = box.corners.map((value, place) => (100 * value) / size[place % 2]);
  const style = { left: `${left}%`, top: `${top}%`, width: `${right - left}%`, height: `${bottom - top}%` };
  return html`
    <div class="marker ${lookOf(box)} ${classes({ movable })}" style=${style}>
      ${withHandles && Object.keys(HANDLES).map((name) => html`<i class=${name} data-handle=${name}></i>`)}
    </div>`;
}

/**
 * `boxes` are drawn, and a click may also choose one of `choosable`. `waiting` is a new box that has no class yet.
 * `onDraw(corners)` and `onAdjust(box, corners)` are called when the pointer or the key is let go.
 */
export function Canvas({ frame, boxes, choosable, selected, waiting, zoom, editable, onSelect, onDraw, onAdjust, onShown }) {
  const { size } = frame;
  const [surface, picture] = [useRef(), useRef()];
  const [draft, showDraft] = useState(null);
  const [clicked, setClicked] = useState(null); // Only a box that was clicked moves, so that another can be drawn over it.
  const gesture = useRef(null); // { box, corners }, and for the pointer where it began and what it does
  const change = (corners) => showDraft({ ...Object.assign(gesture.current, { corners }) });
  const drop = () => {
    gesture.current = null;
    showDraft(null);
  };
  const letGo = () => {
    const { box, corners } = gesture.current ?? {};
    drop();
    if (!corners) return;
    const result = tidy(corners, size);
    if (!box) onDraw(result);
    else if (`${result}` !== `${box.corners}`) onAdjust(box, result);
    if (box && clicked === keyOf(box)) setClicked(keyOf({ ...box, corners: result }));
  };
  const movable = editable && selected && clicked === keyOf(selected);

  const pointOf = ({ clientX, clientY }) => {
    const { left, top, width, height } = surface.current.getBoundingClientRect();
    return [((clientX - left) / width) * size[0], ((clientY - top) / height) * size[1]];
  };
  const onPointerDown = (event) => {
    if (!event.isPrimary) return drop(); // Two fingers zoom and pan.
    if (event.button) return;
    const [start, places] = [pointOf(event), HANDLES[event.target.dataset.handle]];
    const box = places || (movable && holds(selected.corners, start)) ? selected : null;
    gesture.current = { box, places, start, onScreen: [event.clientX, event.clientY] };
    surface.current.setPointerCapture(event.pointerId);
  };
  const onPointerMove = (event) => {
    const { box, places, start, onScreen, corners } = gesture.current ?? {};
    if (!start || !editable || (!corners && Math.hypot(event.clientX - onScreen[0], event.clientY - onScreen[1]) < LEAST_DRAG)) return;
    const point = pointOf(event);
    const way = [point[0] - start[0], point[1] - start[1]];
    change(tidy(!box ? [...start, ...point] : places ? stretched(box.corners, way, places) : moved(box.corners, way, size), size));
  };
  const onPointerUp = () => {
    const { start, corners, places } = gesture.current ?? {};
    if (start && !corners && !places) {
      // A click takes the smallest box under the pointer, and a further click the next larger one.
      const under = (some) => some.filter((box) => holds(box.corners, start)).sort((a, b) => areaOf(a.corners) - areaOf(b.corners));
      const stack = under(boxes).length ? under(boxes) : choosable.filter((box) => holds(box.corners, start));
      const box = stack[(stack.findIndex((one) => keyOf(one) === clicked && one === selected) + 1) % stack.length];
      setClicked(box ? keyOf(box) : null);
      onSelect(box);
    }
    if (start) letGo();
  };

  const onKeyDown = (event) => {
    const way = event.shiftKey && ARROWS[event.key];
    if (gesture.current?.start) {
      if (event.key === "Escape") drop();
      event.preventDefault(); // No shortcut acts in the middle of a drag.
    } else if (way && selected && editable && !store.dialog && !event.altKey) {
      event.preventDefault();
      gesture.current ??= { box: selected, corners: selected.corners };
      const { corners } = gesture.current;
      const step = Math.max(Math.min(corners[2] - corners[0], corners[3] - corners[1]) / STEPS_A_SIDE, 1) * (event.repeat ? HELD_STEPS : 1);
      const along = way.map((sign) => sign * step);
      change(tidy(event.ctrlKey || event.metaKey ? stretched(corners, along, HANDLES.se) : moved(corners, along, size), size));
    } else if (gesture.current && !event.repeat) letGo();
  };
  const onKeyUp = () => gesture.current && !gesture.current.start && letGo();
  useLayoutEffect(() => {
    const listeners = Object.entries({ keydown: onKeyDown, keyup: onKeyUp });
    for (const [type, listener] of listeners) addEventListener(type, listener, true);
    return () => listeners.forEach(([type, listener]) => removeEventListener(type, listener, true));
  });
  useLayoutEffect(() => {
    if (!gesture.current?.start && zoom > 1) surface.current.querySelector(".marker")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }, [selected && keyOf(selected), zoom]);
  useLayoutEffect(() => void (picture.current.complete && onShown(picture.current.naturalWidth > 0)), []);

  const held = draft ? draft.box : selected;
  const outlines = useMemo(() => html`<${Outlines} boxes=${boxes.filter((box) => box !== held)} size=${size} />`, [boxes, held]);
  const marked = draft ? { label: "", by: "user", ...draft.box, corners: draft.corners } : waiting ?? selected;
  return html`
    <div id="canvas" class=${classes({ canvas: true, editable })} style=${{ "--ratio": size[0] / size[1], "--zoom": zoom }} ref=${surface} data-repeats
         onPointerDown=${onPointerDown} onPointerMove=${onPointerMove} onPointerUp=${onPointerUp} onPointerCancel=${drop}>
      <img key=${store.state.run} ref=${picture} src=${pictureUrl(frame.id, "large")} alt=${frame.name} draggable=${false}
           onLoad=${() => onShown(true)} onError=${() => onShown(false)} />
      ${zoom > 1 && html`<img src=${pictureUrl(frame.id, "full")} alt="" draggable=${false} />`}
      ${outlines}
      ${marked && html`<${Marker} key="marker" box=${marked} size=${size} withHandles=${editable && marked === selected} movable=${movable} />`}
    </div>`;
}
