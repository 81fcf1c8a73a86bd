// The slider for the false-reject rate, and what it does.

import { html, useRef, useState } from "../shared/ui.js";
import { counted, number } from "../shared/words.js";
import { counts } from "./catalogue.js";
import { send } from "./outbox.js";
import { store } from "./store.js";
import { scoreText } from "./tile.js";

const HIGHEST_PERCENT = 50;
const WIDEST_AXIS = 4; // times the span of the examples and the threshold, so that one wild score flattens nothing
const SETTLE_MS = 300; // so that a run of arrow keys is one step to undo

/** The limits between a task's decisions, in words. */
export function limitsText({ pass, fail }) {
  const between = scoreText(pass) === scoreText(fail) ? "" : " Those between need a look.";
  return `Scores up to ${scoreText(pass)} pass, and those above ${scoreText(fail)} fail.${between}`;
}

/** The scores of the held-out examples and of the new images, and where the threshold or the limits cut them. */
export function ScoreStrips() {
  const { threshold, limits, examples = [], new: fresh = [] } = store.state.rate;
  if (!Number.isFinite(threshold)) return null;
  const first = limits?.pass ?? threshold;
  const low = Math.min(first, ...examples, ...fresh);
  const span = Math.max(threshold, ...examples) - low || 1;
  const high = Math.min(Math.max(low + span, ...fresh), low + WIDEST_AXIS * span);
  const place = (score) => `${3 + (94 * (Math.min(score, high) - low)) / (high - low)}%`;
  const strip = (scores) => html`
    <div class="marks">${scores.map((score) => html`<i class=${score > first ? "unknown" : ""} style=${{ left: place(score) }} />`)}</div>`;
  const sides = limits ? ["pass", "fail"] : ["known", "unknown"];
  return html`
    <div class="scores" aria-hidden="true" style=${{ "--cut": place(first), "--fail": limits ? place(limits.fail) : "100%" }}>
      <span>Examples</span>${strip(examples)}
      <span>New images</span>${strip(fresh)}
      <span></span><div class="row"><span class="grow">${sides[0]}</span><span>${sides[1]}</span></div>
    </div>
    ${limits && html`<p id="score-limits" class="soft">${limitsText(limits)}</p>`}`;
}

export function RateSlider({ id = "rate", children }) {
  const [dragged, setDragged] = useState(null);
  const timer = useRef();
  const { value, summary } = store.state.rate;
  const unsaved = store.outbox.findLast((action) => action.kind === "rate")?.rate;
  const shown = dragged ?? Number((100 * (unsaved ?? value)).toPrecision(4));
  const onInput = ({ target }) => {
    clearTimeout(timer.current);
    setDragged(target.valueAsNumber);
  };
  const settle = () => {
    clearTimeout(timer.current);
    if (dragged === null) return;
    if (dragged / 100 !== (unsaved ?? value)) send({ kind: "rate", rate: dragged / 100 });
    setDragged(null);
  };
  const latest = useRef();
  latest.current = settle;
  const { all, unknown, fail } = counts().filters.new;
  const outcome = `${fail === undefined ? "Unknown" : "Failing"} now: ${number(fail ?? unknown)} of ${counted(all, "new image")}.`;
  const isUpdating = store.outbox.length > 0 || store.state.outdated.includes("answers");
  return html`
    <div class="rate">
      <div class="row"><label class="grow" for=${id}>False-reject rate</label><b id=${`${id}-value`}>${shown}%</b></div>
      <input id=${id} type="range" min="0" max=${Math.max(HIGHEST_PERCENT, shown)} step="0.5" value=${shown}
             aria-valuetext=${`${shown}%`} aria-describedby=${`${id}-effect`} onInput=${onInput} onBlur=${settle}
             onChange=${() => (timer.current = setTimeout(() => latest.current(), SETTLE_MS))} />
      ${children}
      <p id=${`${id}-effect`} class="soft">
        ${all > 0 && store.state.fitted && (isUpdating ? "Updating…" : outcome)} ${summary}
      </p>
    </div>`;
}
