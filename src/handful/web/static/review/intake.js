// Takes in dropped images, and accounts for every file.

import { Button, FileButton } from "../shared/controls.js";
import { opened } from "../shared/files.js";
import { html } from "../shared/ui.js";
import { counted, number } from "../shared/words.js";
import { go, view } from "./address.js";
import { openDialog } from "./dialog.js";
import { RateSlider } from "./rate.js";
import { ask, askForState, catchUp } from "./server.js";
import { store, update } from "./store.js";

const FILES_AT_ONCE = 6;
const BYTES_AT_ONCE = 20e6;
const waiting = [];

/** Files that come while others are being sent join the same account. */
export function takeFiles(files) {
  if (!files.length) return;
  const busy = store.drop?.busy;
  const drop = busy ? store.drop : { busy: true, total: 0, taken: 0, left: [] };
  waiting.push(...files);
  update({ drop: { ...drop, total: drop.total + files.length }, offers: store.offers + 1 });
  const { screen, order, image } = view();
  if (screen !== "new") go({ screen: "new" });
  else if (!image) go({ screen, order }); // a filter or a search would hide what was dropped
  if (!busy) sendAll();
}

function nextBatch() {
  const batch = [waiting.shift()];
  const size = (files) => files.reduce((sum, { file }) => sum + (file?.size ?? 0), 0);
  while (waiting.length && batch.length < FILES_AT_ONCE && size([...batch, waiting[0]]) < BYTES_AT_ONCE) batch.push(waiting.shift());
  return batch;
}

async function sendAll() {
  while (waiting.length) {
    const outcomes = await sendBatch(await Promise.all(nextBatch().map(opened)));
    const left = outcomes.filter(({ cause }) => cause);
    const { drop } = store;
    update({ drop: { ...drop, taken: drop.taken + outcomes.length - left.length, left: [...drop.left, ...left] } });
  }
  update({ drop: { ...store.drop, busy: false } });
}

/** Returns { name, cause } for each file, with no cause if it was taken. */
async function sendBatch(batch) {
  const good = batch.filter(({ file }) => file);
  const form = new FormData();
  for (const { name, file } of good) form.append("files", file, name);
  let causes = [];
  try {
    const answer = good.length && (await ask("new", form));
    if (answer) await catchUp(answer.version);
    causes = answer.causes;
  } catch (error) {
    causes = good.map(() => error.message);
  }
  return batch.map((one) => ({ name: one.name, cause: one.cause ?? causes[good.indexOf(one)] }));
}

async function listLeftOut() {
  const files = [...(store.drop?.left ?? []), ...(store.state.left_out ? await ask("new/left-out") : [])];
  openDialog("Files that were not taken", () => html`
    <ul id="left-out" class="stack" tabindex="0" aria-label="Files">
      ${files.map(({ name, cause }) => html`<li><bdi>${name}</bdi><p class="soft">${cause}</p></li>`)}
    </ul>`);
}

async function forgetDropped() {
  await askForState("new/clear", {});
  update({ drop: store.drop?.busy ? store.drop : null, refreshes: store.refreshes + 1 });
}

function account() {
  const { drop, state } = store;
  if (drop?.busy) return `Reading ${number(drop.taken + drop.left.length)} of ${number(drop.total)}…`;
  if (state.reading) return `Reading ${number(state.reading.done)} of ${number(state.reading.total)}…`;
  return drop && `${number(drop.taken)} of ${counted(drop.total, "file")} taken.`;
}

export function Intake() {
  const left = (store.drop?.left.length ?? 0) + store.state.left_out;
  return html`
    <div class="intake row">
      <${FileButton} take=${takeFiles} input=${{ id: "files", multiple: true }}>Add images<//>
      <${FileButton} class="with-keyboard" take=${takeFiles} input=${{ id: "folder", webkitdirectory: true }}>Add a folder<//>
      <${Button} id="forget" class="plain" off=${!store.state.dropped} onClick=${forgetDropped}>Forget dropped<//>
      <${Button} id="show-rate" class="plain" onClick=${() => openDialog("How strict the model is", () => html`<${RateSlider} id="rate-in-dialog" />`)}>Rate…<//>
      <span class="grow account">
        <span id="account" class="soft cut" role="status">${account()}</span>
        <${Button} id="not-taken" class="plain warn ${left ? "" : "covered"}" onClick=${listLeftOut}>${number(left)} not taken<//>
      </span>
    </div>`;
}
