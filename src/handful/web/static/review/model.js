// How good the model is, its rate, where it is kept, and the exports.

import { Button } from "../shared/controls.js";
import { html, useState } from "../shared/ui.js";
import { link } from "./address.js";
import { RateSlider, ScoreStrips } from "./rate.js";
import { ask, askForState } from "./server.js";
import { store } from "./store.js";

function Updating({ stage }) {
  return store.state.pending.includes(stage) && !store.state.problem && html`<span class="updating"> updating…</span>`;
}

export function Accuracy({ brief = false }) {
  const { title = "Accuracy", figure = null, lines = [] } = store.state.accuracy ?? {};
  return html`
    <div class="stack close">
      <h2>${title}<${Updating} stage="accuracy" /></h2>
      <p id="accuracy" class="headline">${figure ?? "–"}</p>
      ${lines.slice(0, brief ? 1 : undefined).map((line) => html`<p class="soft">${line}</p>`)}
    </div>`;
}

export function AccuracyLink() {
  const { title = "Accuracy", figure = null } = store.state.accuracy ?? {};
  return html`
    <div class="accuracy">
      <a href=${link({ screen: "model" })}>
        <span class="cut grow">${title}<${Updating} stage="accuracy" /></span><b>${figure ?? "–"}</b>
      </a>
    </div>`;
}

/** The server makes the whole file first, so that it can say why if it fails. */
function Export({ name, text, children }) {
  const [outcome, setOutcome] = useState({});
  const start = async () => {
    setOutcome({ busy: true });
    try {
      const { url } = await ask(`exports/${name}`, {});
      Object.assign(document.createElement("a"), { href: url, download: name }).click();
      setOutcome({});
    } catch (error) {
      setOutcome({ failure: `Nothing was exported. ${error.message}` });
    }
  };
  return html`
    <div class="export">
      <${Button} off=${outcome.busy || store.outbox.length > 0} onClick=${start}>${outcome.busy ? "Preparing…" : text}<//>
      <p class="soft">${children}</p>
      <p class="bad" role="alert">${outcome.failure}</p>
    </div>`;
}

function Files() {
  const { about, state } = store;
  return html`
    <section class="card stack">
      <h2>Files<${Updating} stage="model" /></h2>
      <p class="soft">Decisions are saved as you make them, in <code>${about.decisions}</code>. Your images are never changed or moved.</p>
      ${!state.question && html`
        <p class="soft">
          ${about.output ? html`The model <code>${about.output}</code> follows them.` : html`<code>handful fit</code> on the same source builds this model.`}
        </p>`}
      ${state.question && html`
        <p id="question" class="warn">${state.question}</p>
        <div><${Button} onClick=${() => askForState("model/replace", {})}>Replace it with this model<//></div>`}
    </section>`;
}

/** `exports` are the buttons of the first card, and `children` are further cards. */
function Cards({ exports, children }) {
  return html`
    <div class="sheet" data-home tabindex="0" role="group" aria-label="The model">
      <div class="cards">
        <section class="card stack">
          <h2>Export with your decisions</h2>
          ${exports}
          <p class="soft"><code>handful fit</code> builds this very model from either, whatever you decide later.</p>
        </section>
        ${children}
        <section class="card"><${Accuracy} /></section>
        <section class="card stack close">
          <h2>Examples<${Updating} stage="audit" /></h2>
          <p id="audit">${store.state.audit[0]}</p>
          ${[...new Set([...store.state.audit.slice(1), ...store.about.notes])].map((line) => html`<p class="soft">${line}</p>`)}
        </section>
        <${Files} />
      </div>
    </div>`;
}

export function ModelScreen() {
  const exports = html`
    <${Export} name="corrected.csv" text="Table (CSV)">Names the images where they are on this computer.<//>
    <${Export} name="corrected.zip" text="Images (ZIP)">Copies in one folder a class, to take elsewhere.<//>`;
  return html`<${Cards} exports=${exports}><section class="card"><${RateSlider}><${ScoreStrips} /><//></section><//>`;
}

export function BoxModelScreen() {
  const exports = html`
    <${Export} name="coco.zip" text="COCO (ZIP)">The finished images, and their boxes in one JSON file.<//>
    <${Export} name="yolo.zip" text="YOLO (ZIP)">The same images, with a text file for each.<//>`;
  return html`<${Cards} exports=${exports} />`;
}
