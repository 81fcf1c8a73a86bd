// The page of `handful serve`, for a person at a bench: an image goes in, and the answer comes in words.

import { Button, FileButton } from "../shared/controls.js";
import { onDrop, opened } from "../shared/files.js";
import { listenForShortcuts } from "../shared/shortcuts.js";
import { html, render } from "../shared/ui.js";
import { counted, number } from "../shared/words.js";
import { Answer, Looks, Tally, worstFirst } from "./answers.js";
import { Camera, hasLiveCamera } from "./camera.js";
import { ask, keepToken, WrongToken } from "./server.js";

const MOST_KEPT = 200; // answers from before the latest drop
const POLL_MS = 2000;
const page = { model: null, status: null, locked: false, refused: false, failure: null, camera: false, latest: [], earlier: [], chosen: null };
let numbered = 0;
let queue = Promise.resolve();

function update(changes) {
  Object.assign(page, changes);
  render(html`<${Page} />`, document.body);
}

/** Follows the server's tally and warnings, and its model when that is replaced. */
async function refresh(refused = false) {
  try {
    const status = await ask("status");
    const model = status.fingerprint === page.model?.fingerprint ? page.model : await ask("model");
    update({ status, model, locked: false, failure: null });
  } catch (error) {
    update(error instanceof WrongToken ? { locked: true, refused, failure: null } : { failure: error.message });
  }
}

async function follow() {
  if (!page.locked) await refresh();
  setTimeout(follow, POLL_MS);
}

/** The last answer leaves the screen at once, so that it is never taken for the new image's. */
function take(files) {
  const looks = files.map((file) => ({ ...file, number: (numbered += 1) }));
  if (!looks.length || !page.model) return;
  update({ latest: looks, earlier: [...worstFirst(page.latest), ...page.earlier].slice(0, MOST_KEPT), chosen: null });
  for (const look of looks) queue = queue.then(() => answer(look));
  queue = queue.then(() => refresh());
}

async function answer(look) {
  Object.assign(look, await opened(look));
  try {
    if (look.cause) return;
    const form = new FormData();
    form.append("files", look.file, look.name);
    const records = await ask("predict?show=picture&show=drawing", form);
    look.answer = records[0];
    look.objects = records.filter((record) => record.object_score != null);
  } catch (error) {
    page.locked = error instanceof WrongToken;
    look.cause = page.locked ? "the token was refused" : error.message;
  } finally {
    look.file = null;
    update();
  }
}

function TokenForm() {
  const onSubmit = (event) => {
    event.preventDefault();
    const token = event.target.elements.token.value.trim();
    if (/[^!-~]/.test(token)) return update({ refused: true }); // it could not even be sent
    keepToken(token);
    refresh(true);
  };
  return html`
    <form class="card stack token" onSubmit=${onSubmit}>
      <label for="token"><b>Token</b></label>
      <p class="soft">This server needs one. Whoever started it has it.</p>
      <div class="row"><input id="token" class="grow" type="password" required autofocus /><button class="primary">Open</button></div>
      <p class="bad" role="alert">${page.refused && "That is not the token."}</p>
    </form>`;
}

function Notices() {
  const { drift, problems } = page.status;
  return html`
    <div class="notices stack" role="alert">
      ${drift.drifted && html`
        <p id="drift" class="card"><b class="warn">Check these answers by eye.</b> ${drift.reason} Adding a few recent images to the model mends it.</p>`}
      ${Object.values(problems).map((problem) => html`<p class="card bad problem">${problem}</p>`)}
    </div>`;
}

function RunningTally() {
  const counts = Object.entries(page.status.answers).map(([words, count]) => `${number(count)} ${words}`);
  return html`<p id="running" class="soft">Since the server started: ${counts.join(", ")}.</p>`;
}

function Bench() {
  const { classes } = page.model;
  const latest = worstFirst(page.latest);
  const shown = page.chosen ?? latest[0];
  const list = { shown, show: (chosen) => update({ chosen }) };
  return html`
    <div class="row wrap start">
      <${FileButton} class="primary" take=${take} input=${{ id: "files", multiple: true }}>Choose images<//>
      ${hasLiveCamera
        ? html`<${Button} aria-pressed=${page.camera} onClick=${() => update({ camera: !page.camera })}>Use the camera<//>`
        : html`<${FileButton} take=${take} input=${{ accept: "image/*", capture: "environment" }}>Take a photo<//>`}
      <span class="soft with-keyboard">or drop images anywhere</span>
    </div>
    <${Notices} />
    <div class="now">
      ${page.camera && html`<${Camera} take=${take} />`}
      <div class="grow stack" role="status">
        ${latest.length > 1 && html`<${Tally} looks=${latest} />`}
        ${shown ? html`<${Answer} look=${shown} />` : html`<p class="card waiting soft">The answer appears here.</p>`}
      </div>
    </div>
    <${RunningTally} />
    ${(latest.length > 1 || page.earlier.length > 0) && html`
      <${Looks} id="latest" title=${latest.length > 1 ? "The latest, worst first" : "The latest"} looks=${latest} ...${list} />`}
    ${page.earlier.length > 0 && html`<${Looks} id="earlier" title="Earlier answers" looks=${page.earlier} ...${list} />`}
    <details>
      <summary>It knows ${counted(classes.length, "class", "classes")}</summary>
      <p class="soft">${classes.map((label, index) => html`${index > 0 && ", "}<bdi>${String(label)}</bdi>`)}</p>
    </details>
    <p class="soft">
      For programs: <code>POST /predict</code>, described in <code>/openapi.json</code>.${" "}
      ${page.status.keeps_images ? "This server keeps doubtful images, and a few others." : "No image that you send is kept."}
    </p>`;
}

function Page() {
  return html`
    <header><h1 class="brand"><img src="static/shared/icon.svg" alt="" width="24" height="24" />Handful</h1></header>
    <main class="stack">
      ${page.failure && html`<p class="card bad" role="alert">The model cannot be reached: ${page.failure}. This page keeps trying.</p>`}
      ${page.locked ? html`<${TokenForm} />` : page.model && html`<${Bench} />`}
    </main>`;
}

listenForShortcuts();
onDrop(take);
follow();
