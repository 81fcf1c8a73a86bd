// What the page is made of in a review of boxes. main.js describes the fields.

import { go, view } from "../address.js";
import { HistoryScreen } from "../history.js";
import { BoxModelScreen } from "../model.js";
import { update } from "../store.js";
import { Editor } from "./editor.js";
import { tally } from "./frames.js";
import { FrameList } from "./list.js";

export const BOXES = {
  screens: () => ({ draw: ["Boxes", Editor], images: ["Images", FrameList], model: ["Model", BoxModelScreen], history: ["History", HistoryScreen] }),
  keys: {
    "Drag": "Draw a box. Click one to choose it; then drag it, or a handle",
    "↑ ↓ Esc": "Choose another box, or none",
    "B": "Put a new box in the middle",
    "⇧+Arrows": "Move the chosen box; with Ctrl too, resize it",
    "K X": "Accept or keep it; reject or delete it",
    "R 1…9": "Give it a class, which the next boxes get too",
    "M": "Rename it as the audit suggests",
    "A": "Accept the proposals",
    "D": "Accept them, finish the image and go on",
    "H F": "Show or hide the proposals; the faint ones",
    "Z": "Zoom",
    "N": "Go to the next suspect, or image to box",
    "← →": "Go to another image",
    "O E P": "Reopen the image; leave it out; revert it",
    "U ⇧U": "Undo, redo",
  },
  classSizes: () => new Map([...tally().classes].filter(([, size]) => size)),
  viewOf: (frame) => ({ screen: "draw", image: frame.id }),
  turnTo: (frame) => view().screen === "draw" && go({ image: frame.id }, { small: true }),
  takeFiles: () => update({ alert: "A review of boxes takes no dropped files. Put them beside the others, and start it again." }),
};
