// One image at a time: draw boxes, and accept, adjust, rename or reject those that are proposed or doubted.

import { Button } from "../../shared/controls.js";
import { html, useLayoutEffect, useMemo, useRef, useState } from "../../shared/ui.js";
import { number } from "../../shared/words.js";
import { go } from "../address.js";
import { useSteady } from "../freshness.js";
import { askForClass } from "../naming.js";
import { store, update } from "../store.js";
import { Canvas, tidy } from "./canvas.js";
import { boxesOf, edit, frames, heldOrder, isLive, isOpen, keyOf, mayEdit, nextFrame, objectsOf, overlap, suspectsOf, tally } from "./frames.js";
import { Classes, Finding, Progress } from "./panel.js";
import { useProposals } from "./proposals.js";

const ZOOMS = [1, 2, 4, 8];
const LONGEST_ON_A_BUTTON = 12; // characters of a class's name
const settings = { label: null, zoom: 1, proposals: true, faint: false }; // They hold from image to image.

function set(changes) {
  Object.assign(settings, changes);
  update();
}

const hasSuspects = (frame) => suspectsOf(frame).length > 0;
const fromTheTop = (a, b) => a.corners[1] - b.corners[1] || a.corners[0] - b.corners[0];
const show = (frame) => frame && go({ image: frame.id }, { small: true });

export function Editor({ view }) {
  const frame = frames().get(view.image) ?? nextFrame(null, hasSuspects) ?? nextFrame(null, isOpen) ?? nextFrame(null, () => true);
  useLayoutEffect(() => void (frame.id !== view.image && show(frame)));
  const upcoming = nextFrame(frame.id, isOpen);
  const proposals = useProposals(frame, upcoming);
  // Neither a second press of a key nor one that was meant for the boxes before accepts any unseen.
  const steady = useSteady("proposals", `${frame.id} ${proposals.batch}`);
  return html`<${Frame} key=${frame.id} frame=${frame} upcoming=${upcoming} proposals=${proposals} steady=${steady} />`;
}

/** The box of `boxes` that `chosen` is. A proposal or a finding that was worked out again is known by its place. */
function findAgain(chosen, boxes) {
  if (!chosen) return undefined;
  const same = boxes.find((box) => keyOf(box) === keyOf(chosen));
  return same ?? (chosen.by ? undefined : boxes.find((box) => !box.by && overlap(box.corners, chosen.corners) > 0.5));
}

function Frame({ frame, upcoming, proposals, steady }) {
  const home = useRef();
  const [chosen, select] = useState(suspectsOf(frame)[0]);
  const [picture, setPicture] = useState(null); // whether it could be shown, once that is known
  const [unnamed, setUnnamed] = useState(null); // a new box, while its class is asked for
  useLayoutEffect(() => void (store.dialog || document.activeElement.closest("header") || home.current.focus({ preventScroll: true })), []);

  const offered = settings.proposals ? proposals.boxes : [];
  const sure = offered.filter((box) => !box.faint);
  const boxes = useMemo(
    () => [...boxesOf(frame), ...(settings.faint ? offered : sure)].sort(fromTheTop),
    [frame, proposals.boxes, settings.proposals, settings.faint],
  );
  const selected = findAgain(chosen, [...boxes, ...offered]);
  const editable = picture === true && !frame.excluded && mayEdit();
  const mayAccept = editable && steady && !(settings.proposals && proposals.loading);
  const ready = selected && (selected.by || selected.suspect ? editable : mayAccept);

  /** Puts `box` back with some changes. A proposal is accepted by that, and a suspect is vouched for. */
  function revise(kind, box, changes) {
    const { label, corners, by = "model" } = box;
    const revised = { label, corners, by, mark: box.suspect ? "kept" : box.mark, ...changes };
    return edit(kind, frames().get(frame.id), box.by ? [box] : [], [revised]) && revised;
  }
  /** After a decision about a suspect or a proposal, the next of its kind is chosen. */
  function decide(kind, changes) {
    const alike = selected.suspect ? suspectsOf(frame) : boxes.filter((box) => !box.by && !selected.by);
    const start = alike.indexOf(selected) + 1;
    const following = [...alike.slice(start), ...alike.slice(0, start)].find((box) => box !== selected);
    const revised = revise(kind, selected, changes);
    if (revised) select(following ?? (isLive(revised) ? revised : undefined));
  }
  function name(label) {
    set({ label });
    if (!ready || (selected.by && label === selected.label)) return;
    const revised = revise(label === selected.label ? "accept" : "rename", selected, { label, ...(selected.by === "source" && { by: "user" }) });
    if (revised) select(revised);
  }
  function draw(corners) {
    const add = (label) => {
      const box = { label, corners, by: "user", mark: "" };
      set({ label });
      setUnnamed(null);
      if (edit("draw", frames().get(frame.id), [], [box])) select(box);
    };
    if (classInUse() !== undefined) return add(classInUse());
    setUnnamed({ label: "", corners, by: "user" });
    askForClass("What is in the new box?", add);
  }
  function drawInTheMiddle() {
    const model = selected ?? objectsOf(frame).find(({ label }) => label === classInUse());
    const sides = frame.size.map((side, axis) => (model ? model.corners[axis + 2] - model.corners[axis] : Math.min(...frame.size) / 6));
    let corners = tidy([-1, -1, 1, 1].map((sign, place) => (frame.size[place % 2] + sign * sides[place % 2]) / 2), frame.size);
    const isTaken = () => frame.boxes.some((box) => `${box.corners}` === `${corners}`);
    for (let tries = frame.boxes.length; tries && isTaken(); tries--) corners = tidy(corners.map((value) => value + 2), frame.size);
    draw(corners);
  }
  const adjust = (box, corners) => select(revise("adjust", box, { corners, by: "user" }) || box);
  const accepted = () => sure.map((box) => ({ ...box, by: "model" }));
  const finish = () => edit("finish", frame, [], accepted()) && show(upcoming);
  const step = (way) => select(boxes.at((boxes.includes(selected) ? boxes.indexOf(selected) + way : Math.min(way, 0)) % boxes.length));

  const suspects = suspectsOf(frame);
  const laterSuspect = suspects[suspects.indexOf(selected) + 1];
  const otherFrame = nextFrame(frame.id, hasSuspects);
  const goesToSuspect = laterSuspect || otherFrame;
  const next = () => (laterSuspect ? select(laterSuspect) : show(otherFrame ?? upcoming));
  const suggested = selected?.suspect?.suggested;
  const ids = heldOrder();
  const index = ids.indexOf(frame.id);
  const finishing = sure.length ? `Accept ${number(sure.length)} and finish` : objectsOf(frame).length ? "Finish" : "Finish as empty";
  const turnTo = (place) => () => show(frames().get(ids[place]));
  return html`
    <section id="editor" class="viewer editor" aria-labelledby="viewer-name">
      <div class="top row">
        <${Button} id="close" onClick=${() => go({ screen: "images" })}>‹ List<//>
        <h2 id="viewer-name" class="grow" title=${frame.name} aria-live="polite"><bdi>${frame.name}</bdi></h2>
        <span class="soft place">${number(index + 1)} of ${number(ids.length)}</span>
        <${Button} id="previous" keys="ArrowLeft" quiet data-repeats aria-label="Previous image" off=${index < 1} onClick=${turnTo(index - 1)}>←<//>
        <${Button} id="next" keys="ArrowRight" quiet data-repeats aria-label="Next image" off=${index + 1 >= ids.length} onClick=${turnTo(index + 1)}>→<//>
      </div>
      <div class="body">
        <div class="stage" ref=${home} tabindex="0" data-home role="group" aria-label="The image and its boxes">
          <${Canvas} frame=${frame} boxes=${boxes} choosable=${offered} selected=${selected} waiting=${store.dialog ? unnamed : null} zoom=${settings.zoom}
                     editable=${editable} onSelect=${select} onDraw=${draw} onAdjust=${adjust} onShown=${setPicture} />
        </div>
        <div class="evidence stack" tabindex="0" role="group" aria-label="Classes and tools">
          <${Finding} frame=${frame} selected=${selected} proposals=${proposals} shown=${sure.length} hasPicture=${picture !== false} />
          <${Classes} inUse=${classInUse()} frame=${frame} onChoose=${name} />
          <div class="toolbox" role="group" aria-label="Tools">
            <${Button} id="earlier-box" keys="ArrowUp" data-repeats off=${!boxes.length} onClick=${() => step(-1)}>Box before<//>
            <${Button} id="later-box" keys="ArrowDown" data-repeats off=${!boxes.length} onClick=${() => step(1)}>Next box<//>
            <${Button} id="new-box" keys="B" off=${!editable} onClick=${drawInTheMiddle}>New box<//>
            <${Button} id="deselect" keys="Escape" off=${!selected} onClick=${() => select()}>Deselect<//>
            <${Button} id="proposals" keys="H" aria-pressed=${settings.proposals} onClick=${() => set({ proposals: !settings.proposals })}>Proposals<//>
            <${Button} id="faint" keys="F" aria-pressed=${settings.faint} onClick=${() => set({ faint: !settings.faint })}>Faint ones<//>
            <${Button} id="accept-all" keys="A" off=${!mayAccept || !sure.length} onClick=${() => edit("accept", frame, [], accepted())}>
              Accept ${sure.length ? number(sure.length) : "all"}
            <//>
            <${Button} id="zoom" keys="Z" onClick=${() => set({ zoom: ZOOMS[(ZOOMS.indexOf(settings.zoom) + 1) % ZOOMS.length] })}>
              Zoom ${settings.zoom}×
            <//>
            <${Button} id="reopen" keys="O" off=${!editable || !frame.finished} onClick=${() => edit("reopen", frame)}>Reopen<//>
            <${Button} id="leave-out" keys="E" off=${!mayEdit()}
                       onClick=${() => (frame.excluded ? edit("restore", frame) : edit("exclude", frame) && show(upcoming))}>
              ${frame.excluded ? "Put back" : "Leave out"}
            <//>
            <${Button} id="revert" keys="P" off=${!mayEdit() || !frame.decided} onClick=${() => edit("clear", frame)}>Revert image<//>
          </div>
          <${Progress} />
        </div>
      </div>
      <div class="bar">
        <span class="grow"></span>
        <div class="decisions" role="group" aria-label="Decide">
          <${Button} id="keep" class="relabel" keys="K" off=${!ready || (selected.by && !selected.suspect)}
                     onClick=${() => decide(selected.by ? "keep" : "accept")}>${selected?.by ? "Keep" : "Accept"}<//>
          <${Button} id="rename" class="relabel" keys="R" off=${selected && !ready}
                     onClick=${() => askForClass(selected ? "The chosen box" : "For the boxes that you draw next", name)}>
            ${selected ? "Rename…" : "Class…"}
          <//>
          <${Button} id="reject" class="exclude" keys="X Delete Backspace" off=${!ready} onClick=${() => decide("reject", { mark: "rejected" })}>
            ${selected?.by ? "Delete" : "Reject"}
          <//>
          ${frame.finished
            ? html`
              <${Button} id="move" class="move primary" keys="M" off=${!ready || !suggested} title=${suggested}
                         onClick=${() => decide("rename", { label: suggested, by: "user" })}>
                Rename ${suggested?.length <= LONGEST_ON_A_BUTTON ? `to ${suggested}` : "as suggested"}
              <//>`
            : html`<${Button} id="finish" class="move ${sure.length || objectsOf(frame).length ? "primary" : ""}" keys="D" off=${!mayAccept} onClick=${finish}>${finishing}<//>`}
          <${Button} id="queue" keys="N" off=${!goesToSuspect && !upcoming} onClick=${next}>${goesToSuspect || !upcoming ? "Next suspect" : "Next image"}<//>
        </div>
      </div>
    </section>`;
}

/** The class of the next box that is drawn: the one that was used last, or else the commonest. */
const classInUse = () => settings.label ?? [...tally().classes].sort(([, a], [, b]) => b - a)[0]?.[0];
