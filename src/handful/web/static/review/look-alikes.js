// The look-alikes of an image that has just been named, to accept or strike out.

import { Button } from "../shared/controls.js";
import { keyName } from "../shared/shortcuts.js";
import { classes, html, useEffect, useLayoutEffect, useRef, useState } from "../shared/ui.js";
import { isWaiting } from "./catalogue.js";
import { giveLabels } from "./decisions.js";
import { isSaving } from "./outbox.js";
import { ask } from "./server.js";
import { store } from "./store.js";
import { fileName, Picture } from "./tile.js";

const TYPING_MS = 600; // between two letters of one word

export function LookAlikes({ image, label, done }) {
  const [offered, setOffered] = useState(null);
  const [struck, setStruck] = useState([]);
  const [loaded, setLoaded] = useState(0);
  const [cursor, setCursor] = useState(0);
  const section = useRef();
  const list = useRef();
  const typedAt = useRef(-Infinity);
  const named = !isSaving(image.id);
  useLayoutEffect(() => section.current.focus(), []);
  useEffect(() => {
    if (offered || !named) return;
    let wanted = true;
    const offer = (ids) => {
      const images = ids.map((id) => store.images.get(id)).filter((one) => one && isWaiting(one));
      if (images.length) setOffered(images);
      else done();
    };
    ask(`images/${image.id}/look-alikes`).then((ids) => wanted && offer(ids), () => {});
    return () => (wanted = false);
  }, [named, store.connected]);

  const isOvertaken = named && image.label !== label; // the name was refused, or has been undone
  useLayoutEffect(() => void (isOvertaken && done()), [isOvertaken]);

  const isOpen = (id) => store.images.has(id) && isWaiting(store.images.get(id)) && !isSaving(id);
  const kept = (offered ?? []).filter(({ id }) => isOpen(id) && !struck.includes(id)).map(({ id }) => store.images.get(id));
  const ready = offered && loaded >= offered.length; // none is accepted unseen
  const toggle = (id) => setStruck(struck.includes(id) ? struck.filter((other) => other !== id) : [...struck, id]);
  const accept = () => (!kept.length || giveLabels(kept, () => label, { proposed: () => true, glance: true })) && done();
  /** Someone who types the next name too early must not undo or strike out with its letters. */
  const isTyping = (name, time) => {
    if (!/^(Shift\+)?[A-Z]$/.test(name)) return false;
    if (!ready || !["U", "Shift+U", "X"].includes(name)) typedAt.current = time;
    return time - typedAt.current < TYPING_MS;
  };
  const onKeyDown = (event) => {
    const name = keyName(event);
    if (isTyping(name, event.timeStamp)) return event.preventDefault();
    if (!offered || (event.target.closest(".bar") && (name === "Enter" || name === "Space"))) return;
    const columns = getComputedStyle(list.current).gridTemplateColumns.split(" ").length;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
    if (step) list.current.querySelectorAll("button")[cursor + step]?.focus();
    else if (name === "X" || name === "Space") event.repeat || toggle(offered[cursor].id);
    else if (name === "Enter") ready && accept();
    else return;
    event.preventDefault();
  };
  const count = () => setLoaded((before) => before + 1);
  return html`
    <section id="look-alikes" class="step" ref=${section} tabindex="-1" data-home aria-labelledby="question" onKeyDown=${onKeyDown}>
      <div class="row named">
        <${Picture} image=${image} />
        <div class="grow">
          <h2 id="question" class="headline cut" title=${label}>Also <bdi>${label}</bdi>?</h2>
          <p class="soft">Strike out those that are not<span class="with-keyboard">: click, or arrows and <kbd>X</kbd></span>.</p>
        </div>
      </div>
      <div class="offered" ref=${list} onLoadCapture=${count} onErrorCapture=${count}>
        ${offered?.map((other, index) => html`
          <div key=${other.id} class=${classes({ tile: true, current: index === cursor, excluded: struck.includes(other.id) || !isOpen(other.id) })}>
            <button title=${other.name} aria-label=${other.name} aria-pressed=${!struck.includes(other.id)}
                    tabindex=${index === cursor ? 0 : -1} onFocus=${() => setCursor(index)} onClick=${() => toggle(other.id)}>
              <${Picture} image=${other} />
              ${struck.includes(other.id) && html`<span class="badge bad">struck out</span>`}
              <span class="caption"><bdi>${fileName(other)}</bdi></span>
            </button>
          </div>`)}
      </div>
      <div class="bar">
        <span class="grow"></span>
        <${Button} id="none" keys="Escape" onClick=${done}>None of them<//>
        <${Button} id="accept" class="primary" keys="Enter" off=${!ready} onClick=${accept}>Accept ${offered && kept.length}<//>
      </div>
    </section>`;
}
