// All that the page knows. Whoever changes it calls `update`, and the page is drawn again from it.

export const store = {
  about: null, // the source
  kind: null, // what the page is made of for this source, as main.js describes it
  state: { version: 0 }, // the server's latest word, without the images
  images: new Map(), // by id, as the server has saved them. It is replaced, never changed
  outbox: [], // actions that the server has yet to confirm, oldest first
  connected: true,
  message: "", // what was last done
  alert: null, // what last went wrong
  dialog: null, // a function that draws the open dialog
  drop: null, // the account of the dropped files
  wholeEvents: null, // whether a decision in the viewer is for all of an event, once the user has chosen
  refreshes: 0, // grows when the user asks for the list to be laid out afresh
  offers: 0, // grows when it should be laid out afresh once the answers have come, unless the user goes to work in it
};

let draw;
let due = false;

export const drawWith = (drawing) => (draw = drawing);

export function update(changes) {
  Object.assign(store, changes);
  if (due) return;
  due = true;
  queueMicrotask(() => {
    due = false;
    draw();
  });
}
