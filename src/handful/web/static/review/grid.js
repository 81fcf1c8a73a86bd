// Sections of thumbnails, of which only those near the screen exist. The thumbnails are one stop of the Tab key.

import { html, useLayoutEffect, useMemo, useState } from "../shared/ui.js";

// All are in pixels.
const USUAL = { tile: 112, heading: 52 };
const COMPACT = { tile: 84, heading: 40 }; // so that a heading and a whole row fit on a phone on its side
const COMPACT_BELOW = 240; // of the list's height
const GAP = 10;
const CAPTION = 24;
const BEYOND = 300; // the screen's edges, where thumbnails are made ready

/** Where each heading and thumbnail lies, and the ids row by row. */
function place(sections, width, { tile, heading }) {
  const columns = Math.max(Math.floor((width + GAP) / (tile + GAP)), 3);
  const side = (width + GAP) / columns - GAP;
  const boxes = new Map();
  const rows = [];
  let top = 0;
  for (const section of sections) {
    boxes.set(section, { top, left: 0, width, height: heading });
    top += heading;
    for (let start = 0; start < section.ids.length; start += columns) {
      const row = section.ids.slice(start, start + columns);
      row.forEach((id, column) => {
        boxes.set(id, { top, left: column * (side + GAP), width: side, height: side + CAPTION, row: rows.length, column, section });
      });
      rows.push(row);
      top += side + CAPTION + GAP;
    }
  }
  return { boxes, rows, height: top };
}

/** The geometry of the sections in the element `scroller`, and which part of it is on the screen. */
export function useGrid(scroller, sections) {
  const [{ top, width, height }, setWindow] = useState({ top: 0, width: 0, height: 0 });
  const measure = () => {
    const { scrollTop, clientHeight, firstElementChild } = scroller.current;
    setWindow({ top: scrollTop, width: firstElementChild.clientWidth, height: clientHeight });
  };
  useLayoutEffect(() => {
    const observer = new ResizeObserver(measure);
    observer.observe(scroller.current);
    measure();
    return () => observer.disconnect();
  }, []);
  const sizes = height < COMPACT_BELOW && width > 2 * height ? COMPACT : USUAL;
  const placed = useMemo(() => place(width ? sections : [], width, sizes), [sections, width, sizes]);
  const isWithin = (box, margin) => box.top + box.height > top - margin && box.top < top + height + margin;
  const isOnScreen = (id) => placed.boxes.has(id) && isWithin(placed.boxes.get(id), -2 * CAPTION);

  /** Where a key leads from the thumbnail `id`: nowhere at an edge. With none, it leads to the first on the screen. */
  function neighbour(id, key) {
    const { rows, boxes } = placed;
    if (!rows.length) return null;
    const ends = { Home: rows[0][0], End: rows.at(-1).at(-1) };
    if (!boxes.has(id)) return ends[key] ?? (rows.find(([first]) => isOnScreen(first)) ?? rows[0])[0];
    const { row, column, height: rowHeight } = boxes.get(id);
    const page = Math.max(Math.floor(height / (rowHeight + GAP)), 1);
    const inRow = (other) => rows[other]?.[Math.min(column, rows[other].length - 1)];
    const moves = {
      ArrowLeft: rows[row][column - 1] ?? rows[row - 1]?.at(-1),
      ArrowRight: rows[row][column + 1] ?? rows[row + 1]?.[0],
      ArrowUp: inRow(row - 1),
      ArrowDown: inRow(row + 1),
      PageUp: inRow(Math.max(row - page, 0)),
      PageDown: inRow(Math.min(row + page, rows.length - 1)),
    };
    return ends[key] ?? moves[key] ?? id;
  }
  return { ...placed, isMeasured: width > 0, measure, isNear: (box) => isWithin(box, BEYOND), isOnScreen, neighbour };
}

/** `heading(section)` and `tile(id, section)` draw the parts. The thumbnail `kept` exists wherever it is, to keep its focus. */
export function Grid({ grid, kept, heading, tile }) {
  const near = [...grid.boxes].filter(([item, box]) => item === kept || grid.isNear(box));
  const style = ({ top, left, width, height }) => ({ top: `${top}px`, left: `${left}px`, width: `${width}px`, height: `${height}px` });
  return html`
    <div class="grid" style=${{ height: `${grid.height}px` }}>
      ${near.map(([item, box]) => html`<div key=${item.key ?? item} style=${style(box)}>${item.key ? heading(item) : tile(item, box.section)}</div>`)}
    </div>`;
}
