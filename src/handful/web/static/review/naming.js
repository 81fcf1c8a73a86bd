// Choosing a class by typing part of its name, or making a new one, which takes a step of its own.

import { classes, html, useEffect, useLayoutEffect, useRef, useState } from "../shared/ui.js";
import { number } from "../shared/words.js";
import { folded } from "./catalogue.js";
import { closeDialog, openDialog } from "./dialog.js";
import { useHeldOrder } from "./layout.js";
import { store } from "./store.js";

const LONGEST_LABEL = 200;
const MOST_LISTED = 200;
const SEPARATORS = /[\s_.-]+/g;

const bare = (name) => folded(name).replace(SEPARATORS, "");

export function askForClass(subject, chosen, guesses) {
  const choose = (label) => {
    closeDialog();
    chosen(label);
  };
  openDialog("Choose a class", () => html`<p class="soft cut"><bdi>${subject}</bdi></p><${ClassField} onChoose=${choose} guesses=${guesses} />`);
}

/** Whether `name` begins one of the words of `label`. A number must be whole: "m1" does not mean "m10". */
function beginsAWord(label, name) {
  const words = folded(label).split(SEPARATORS);
  return words.some((_, place) => {
    const rest = words.slice(place).join("");
    return rest.startsWith(bare(name)) && !/^\d\d$/.test(rest.slice(bare(name).length - 1, bare(name).length + 1));
  });
}

/** The classes that hold the typed text, the closest first, and the one that it clearly means, if there is one. */
function match(known, name) {
  const found = known.filter((label) => bare(label).includes(bare(name)));
  const tests = [(label) => label === name, (label) => bare(label) === bare(name), (label) => beginsAWord(label, name)];
  const best = tests.map((test) => found.filter(test)).find((labels) => labels.length) ?? [];
  return { found: [...new Set([...best, ...found])].slice(0, MOST_LISTED), meant: bare(name) && best.length === 1 ? best[0] : undefined };
}

/** Enter takes the marked line. If no class is clearly meant, none is marked, and the first Enter only marks one. */
export function ClassField({ onChoose, guesses = [] }) {
  const [typed, setTyped] = useState(null); // null until the first key
  const [picked, setPicked] = useState(); // the line that the user has marked
  const field = useRef();
  const existing = store.kind.classSizes();
  const known = useHeldOrder([...existing.keys()]).filter((label) => existing.has(label));
  const name = (typed ?? "").trim().normalize("NFC");
  const { found, meant } = match(known, name);
  const isNew = (label) => !existing.has(label);
  const options = name && isNew(name) ? [...found, name] : [...(name ? [] : guesses.filter(isNew)), ...found];
  const marked = options.indexOf(picked ?? meant);
  useLayoutEffect(() => field.current.focus({ preventScroll: true }), []);
  useEffect(() => void document.getElementById(`class-${marked}`)?.scrollIntoView({ block: "nearest" }), [marked]);

  const onInput = ({ target }) => {
    setTyped(target.value);
    setPicked(undefined);
  };
  const onKeyDown = (event) => {
    if (event.isComposing || !["ArrowDown", "ArrowUp", "Enter"].includes(event.key)) return;
    event.preventDefault();
    if (event.key === "ArrowDown") setPicked(options[(marked + 1) % options.length]);
    else if (event.key === "ArrowUp") setPicked(options.at(Math.max(marked, 0) - 1));
    else if (event.shiftKey) name && onChoose(name);
    else if (marked >= 0) onChoose(options[marked]);
    else if (name) setPicked(found.find((label) => beginsAWord(label, name)) ?? options.at(-1));
  };
  const option = (label, index) => html`
    <li key=${label} id=${`class-${index}`} role="option" title=${label} aria-selected=${index === marked} onClick=${() => onChoose(label)}>
      <bdi class="cut grow">${label}</bdi>
      <span class=${isNew(label) ? "soft warn" : "soft"}>${isNew(label) ? (name ? "new class" : "a guess, as a new class") : number(existing.get(label))}</span>
    </li>`;
  const makesNew = marked >= 0 && isNew(options[marked]);
  const twin = makesNew && found.find((label) => bare(label) === bare(name));
  const warning = twin ? `It differs from “${twin}” only in its spelling.` : store.about.task.new_class;
  return html`
    <div class="naming">
      <input ref=${field} id="class-name" type="text" role="combobox" aria-label="Class" aria-controls="class-list" dir="auto"
             aria-expanded=${options.length > 0} aria-activedescendant=${marked >= 0 ? `class-${marked}` : null}
             placeholder="Type a class, old or new" autocomplete="off" autocapitalize="off" spellcheck=${false}
             maxlength=${LONGEST_LABEL} data-untouched=${typed === null ? "" : null} onInput=${onInput} onKeyDown=${onKeyDown} />
      <ul id="class-list" role="listbox" aria-label="Classes" tabindex="-1" hidden=${!options.length}>${options.map(option)}</ul>
      <p id="class-hint" role="status" class=${classes({ soft: true, warn: makesNew })}>
        ${makesNew ? `Press Enter to make this new class. ${warning}` : name && !found.length && store.about.task.new_class}
      </p>
    </div>`;
}
