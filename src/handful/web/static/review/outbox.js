// Actions go to the server one at a time, in order. Each is bound to its images when it is made, and counts as
// saved only once the server has said so.

import { askForState, catchUp, pause, Silence } from "./server.js";
import { store, update } from "./store.js";

/** Returns false, and says why, if it cannot be taken now. */
export function send(action) {
  if (!store.connected) {
    update({ message: "That was not done: the server does not answer." });
    return false;
  }
  const request = crypto.getRandomValues(new Uint32Array(2)).join("-"); // so that one sent twice is done once
  update({ outbox: [...store.outbox, { ...action, request, review: store.about.review }], alert: null });
  if (store.outbox.length === 1) deliverAll();
  return true;
}

async function deliverAll() {
  while (store.outbox.length) {
    const [action] = store.outbox;
    try {
      const { said, version } = await askForState("actions", action);
      await catchUp(version);
      const offers = store.offers + (action.kind === "rate");
      update({ outbox: store.outbox.slice(1), message: said, offers });
    } catch (error) {
      if (error instanceof Silence) await pause();
      else refuse(error);
    }
  }
}

/** An undo that was meant for the refused action must not take back an earlier one. */
function refuse(error) {
  const outbox = store.outbox.slice(1).filter(({ kind }) => kind !== "undo" && kind !== "redo");
  update({ outbox, message: "That was not saved.", alert: error.message });
}

export const isSaving = (id) => unsavedIds().has(id);

/** Whether the page knows an image's state for certain. An undo or a redo that is on its way may touch any image. */
export const isSettled = (id) => !isSaving(id) && !store.outbox.some(({ kind }) => kind === "undo" || kind === "redo");

let unsaved = {};

function unsavedIds() {
  if (unsaved.outbox !== store.outbox) {
    unsaved = { outbox: store.outbox, ids: new Set(store.outbox.flatMap(({ ids, subject }) => ids ?? [subject])) };
  }
  return unsaved.ids;
}

/** The steps that undo and redo will meet once the outbox is empty. */
export function nextSteps() {
  const done = [...store.state.history.done];
  let undone = [...store.state.history.undone];
  for (const { kind, ids, request } of store.outbox) {
    if (request === store.state.history.request) continue; // the history has it already
    if (kind === "undo") undone.push(done.pop());
    else if (kind === "redo") done.push(undone.pop());
    else {
      done.push({ subject: ids?.[0] });
      undone = [];
    }
  }
  return { undo: done.at(-1), redo: undone.at(-1) };
}

addEventListener("beforeunload", (event) => store.outbox.length && event.preventDefault());
