// What the page is made of in a review of whole images. main.js describes the fields.

import { go, view } from "./address.js";
import { Browser } from "./browser.js";
import { classNames, counts, isWaiting } from "./catalogue.js";
import { HistoryScreen } from "./history.js";
import { takeFiles } from "./intake.js";
import { Labelling } from "./labelling.js";
import { ModelScreen } from "./model.js";
import { store } from "./store.js";

const KEYS = {
  "N": "Go through the suspects, or the new images",
  "/": "Search; Enter goes to the first match, and Esc clears it",
  "← ↑ ↓ →": "Go to another image; with Shift, select the range",
  "Enter Esc": "Open an image, close it",
  "Space": "Select an image; Ctrl+A selects all",
  "K": "Keep in its class",
  "M": "Move or add to the class that is proposed",
  "1 2 3": "Add a new image to that class of the three",
  "R": "Relabel or name; a new class takes a second Enter",
  "X": "Exclude or set aside",
  "P": "Put back, or revert to what the source says",
  "B": "Show the burst, or decide for all its shots",
  "H": "Show or hide the heat map",
  "L": "Refresh the list",
  "U ⇧U": "Undo, redo",
};

function turnTo(subject) {
  const { screen, image } = view();
  if (screen === "label") go({ image: subject.id, as: null }, { small: true });
  else if (image && (screen === "new" || !isWaiting(subject))) go({ image: subject.id }, { small: true });
}

export const WHOLE_IMAGES = {
  screens: () => ({
    examples: ["Examples", Browser],
    new: [store.about.loose ? "Unlabelled" : "New images", Browser],
    label: ["Label", Labelling],
    model: ["Model", ModelScreen],
    history: ["History", HistoryScreen],
  }),
  keys: KEYS,
  classSizes: () => new Map(classNames().map((label) => [label, counts().classes.get(label)?.examples ?? 0])),
  viewOf: (image) => ({ screen: image.label ? "examples" : "new", image: image.id }),
  turnTo,
  takeFiles,
};
