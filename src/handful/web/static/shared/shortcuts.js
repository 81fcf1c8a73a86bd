// Turns a key into a click on the visible button that bears it, and keeps slips of the hand from counting twice.

const TEXT_FIELD = "input:not([type=range], [type=checkbox]), select, textarea";
const DOUBLE_CLICK_MS = 300;
const DOUBLE_CLICK_PIXELS = 8;

/** A key as aria-keyshortcuts spells it. On a layout without Latin letters, its place on the keyboard counts. */
export function keyName({ key, code, ctrlKey, metaKey, shiftKey }) {
  if (key === "/" || key === "?") return key;
  if (code === "Slash" && !/^[a-z]$/i.test(key)) return shiftKey ? "?" : "/";
  const byPlace = key.length === 1 && !/^[a-z0-9]$/i.test(key) && /^(?:Key|Digit)(.)$/.exec(code)?.[1];
  const name = byPlace || (key === " " ? "Space" : key.length === 1 ? key.toUpperCase() : key);
  const shifted = shiftKey && !/^\d$/.test(name); // some layouts need Shift for a digit
  return `${ctrlKey || metaKey ? "Control+" : ""}${shifted ? "Shift+" : ""}${name}`;
}

function pressButton(event) {
  if (!event.key || event.defaultPrevented || event.altKey || event.isComposing) return;
  const name = keyName(event);
  const undoesInEmptyField = name.startsWith("Control+") && event.target.matches("[data-untouched]");
  if (event.target.matches(TEXT_FIELD) && !undoesInEmptyField) return;
  if (name === "Enter" && event.target.matches("button, a")) return;
  const screen = document.querySelector("dialog[open]") ?? document;
  const button = [...screen.querySelectorAll("[aria-keyshortcuts]")].find(
    (one) => one.getAttribute("aria-keyshortcuts").split(" ").includes(name) && one.checkVisibility({ visibilityProperty: true }),
  );
  if (!button) return;
  event.preventDefault();
  if (button.matches("input")) button.select(), button.focus();
  else if (!event.repeat || button.matches("[data-repeats]")) button.click();
}

/** A held Enter or Space would press a button again and again, each time about another image. */
function dropRepeats(event) {
  if (event.repeat && (event.key === "Enter" || (event.key === " " && !event.target.matches(TEXT_FIELD)))) swallow(event);
}

let lastClick = null;
let typedSinceClick = false; // two clicks with a key between them are no double click, however quick

/** The second half of a double click lands on whatever the first has put there. Touch screens may not count it. */
function dropSecondClick(event) {
  if (!event.detail || event.target.closest("input:not([type=checkbox]), [data-repeats]")) return;
  const again =
    lastClick?.address !== location.hash &&
    event.timeStamp - lastClick?.time < DOUBLE_CLICK_MS &&
    Math.hypot(event.clientX - lastClick.x, event.clientY - lastClick.y) < DOUBLE_CLICK_PIXELS;
  const isSecond = !typedSinceClick && (event.detail > 1 || again);
  if (isSecond && event.target.closest("main, button, a, dialog")) return swallow(event);
  if (event.type !== "click") return;
  lastClick = { address: location.hash, time: event.timeStamp, x: event.clientX, y: event.clientY };
  typedSinceClick = false;
}

function swallow(event) {
  event.preventDefault();
  event.stopPropagation();
}

export function listenForShortcuts() {
  document.addEventListener("keydown", dropRepeats, true);
  document.addEventListener("keydown", (event) => (typedSinceClick ||= !event.repeat), true);
  document.addEventListener("keydown", pressButton);
  document.addEventListener("mousedown", dropSecondClick, true);
  document.addEventListener("click", dropSecondClick, true);
}
