// Talks to the server, holds its latest state, and follows the refits until nothing is pending.

export let state = { version: 0, pending: [], examples: [] };
const listeners = [];

export const onState = (listener) => listeners.push(listener);

class Refusal extends Error {
  name = "Refusal";
}

/** A GET, or with a body a POST. Throws the server's sentence. */
export async function ask(path, body) {
  const json = { method: "POST", headers: { "Content-Type": "application/json" } };
  const options = body instanceof FormData ? { method: "POST", body } : body && { ...json, body: JSON.stringify(body) };
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Refusal("The server does not answer. Your earlier decisions are saved: start handful review again.");
  });
  if (response.ok) return response.json();
  const fault = { detail: `The server failed (${response.status}): see its terminal.` };
  throw new Refusal((await response.json().catch(() => fault)).detail);
}

/** As `ask`, for the routes that answer with the state. */
export async function update(path, body) {
  const answer = await ask(path, body);
  accept(answer);
  follow();
  return answer;
}

function accept(answer) {
  if (answer.version <= state.version) return;
  state = answer;
  for (const listener of listeners) listener();
}

/** Wraps `work` so that calls which come while it runs lead to one more run. */
export function coalesced(work) {
  let running = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (running) return;
    running = true;
    try {
      while (wanted) {
        wanted = false;
        await work();
      }
    } finally {
      running = false;
    }
  };
}

const follow = coalesced(async () => {
  while (state.pending.length && !state.problem) accept(await ask(`state?after=${state.version}`));
});
