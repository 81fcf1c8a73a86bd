// Talks to the server, and follows its state.

import { store, update } from "./store.js";

const RETRY_MS = 1000;
const PATIENCE_MS = 20_000; // for the state, which the server sends every two seconds at the latest

/** The server said no, and why. */
export class Refusal extends Error {}

/** No answer came. */
export class Silence extends Error {
  message = "The server does not answer.";
}

export const pause = () => new Promise((resolve) => setTimeout(resolve, RETRY_MS));
export const pictureUrl = (id, size = "small") => `api/pictures/${id}?size=${size}`;

/** A GET, or with a body a POST. */
export async function ask(path, body, signal) {
  const json = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const options = body instanceof FormData ? { method: "POST", body } : body && json;
  let response, text;
  try {
    response = await fetch(`api/${path}`, { ...options, signal });
    text = await response.text();
  } catch {
    update({ connected: false });
    throw new Silence();
  }
  if (response.ok) return JSON.parse(text);
  const explained = response.headers.get("Content-Type") === "application/json";
  throw new Refusal(explained ? JSON.parse(text).detail : `The server failed (${response.status}): see its terminal.`);
}

/** As `ask`, for the routes that answer with the state. */
export async function askForState(path, body, signal) {
  const answer = await ask(`${path}?after=${store.state.version}`, body, signal);
  if (answer.review !== store.about.review) location.reload(); // another source is served at this address now
  else if (answer.version > store.state.version) accept(answer);
  if (!store.connected) update({ connected: true });
  return answer;
}

/** The answer holds the images that differ from version `since`, or all of them. */
function accept({ images: changed, gone, since, ...state }) {
  if (since && since !== store.state.version) return; // it crossed another answer, and is asked for again
  const images = since && !changed.length && !gone.length ? store.images : new Map(since ? store.images : []);
  for (const id of gone) images.delete(id);
  for (const image of changed) images.set(image.id, image);
  if (store.state.run && store.state.run !== state.run) noteRestart();
  update({ state, images });
}

/** The server has forgotten the dropped images, and reads a folder of new ones again. */
function noteRestart() {
  const { dropped } = store.state;
  const lost = dropped ? " Dropped images that were not added are gone: drop them again if you need them." : "";
  update({ drop: store.drop?.busy ? store.drop : null, offers: store.offers + 1, message: `The review was started again.${lost}` });
}

/** Waits until the page has seen `version`. */
export async function catchUp(version) {
  while (store.state.version < version) await askForState("state");
}

export async function follow() {
  let refusal; // as when another source's review has taken this port
  for (;;) {
    try {
      store.about ??= await ask("about");
      await askForState("state", undefined, AbortSignal.timeout(PATIENCE_MS));
      if (refusal && store.alert === refusal) update({ alert: null });
    } catch (error) {
      if (error instanceof Refusal) update({ connected: true, alert: (refusal = error.message) });
      await pause();
    }
  }
}
