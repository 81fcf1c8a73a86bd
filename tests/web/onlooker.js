// Notes what a person who watches the screen would see the user do. It reads the document, never the page's own data.

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const text = (selector, within = document) => within.querySelector(selector)?.textContent.trim();

function readTile(tile) {
  const { title: name, ariaLabel } = tile.querySelector("button");
  const proposal = /proposed: ([^,]*)/.exec(ariaLabel)?.[1];
  return { name, proposal, badge: text(".badge", tile) ?? "", outdated: Boolean(tile.querySelector(".outdated")) };
}

/** The thumbnails from a heading to the next. */
function under(heading) {
  const tiles = [];
  for (let box = heading.parentNode.nextSibling; box?.querySelector(".tile"); box = box.nextSibling) tiles.push(readTile(box));
  return tiles;
}

function chosen() {
  if (all("#whole-burst[aria-pressed=true]").length) {
    return all("#viewer .marked").map(({ title, ariaBusy }) => ({ name: title, badge: ariaBusy === "true" ? "saving…" : "", proposal: "that of the first" }));
  }
  if (all("#viewer").length) return [{ name: text("#viewer-name") }];
  const selected = all(".tile.selected");
  return (selected.length ? selected : all(".tile.current")).map(readTile);
}

function noteClick({ target }) {
  const button = target.closest("button[aria-disabled=false], [role=option]");
  if (!button) return;
  const words = text("span", button);
  const heading = button.closest(".heading");
  if (button.matches("[role=option]")) noteName(text("bdi", button));
  else if (button.matches(".decisions *")) seen.deeds.push({ deed: button.classList[0], words, images: chosen(), label: button.title });
  else if (button.matches(".heading :is(.add, .name)")) seen.deeds.push({ deed: button.className, words, images: under(heading), label: text("h2", heading) });
  else if (button.matches(".strip [aria-label^='Add to']")) seen.deeds.push({ deed: "choose", images: chosen(), label: button.ariaLabel.slice(7) });
  else if (button.matches("#undo, #redo, #forget")) seen.deeds.push({ deed: button.id });
  else if (button.matches("#skip")) seen.deeds.push({ deed: "exclude", images: [{ name: text("#asked") }] });
  else if (button.matches("#accept")) {
    const names = all(".offered .tile:not(.excluded) button").map(({ title }) => title);
    if (names.length) seen.deeds.push({ deed: "accept", words, names, label: text("#question bdi") });
  }
}

function noteName(label) {
  if (document.querySelector("dialog[open]")) seen.deeds.push({ deed: "named", label });
  else if (all("#skip[aria-disabled=false]").length) seen.deeds.push({ deed: "accept", names: [text("#asked")], label });
}

function noteKey({ key, target }) {
  if (key === "Enter" && target.matches("#look-alikes, .offered *")) noteClick({ target: document.querySelector("#accept") });
  const marked = text("[role=option][aria-selected=true] bdi");
  if (key === "Enter" && target.id === "class-name" && marked) noteName(marked);
}

function hasVisibleFocus() {
  const focused = document.activeElement;
  const { top, bottom, width } = focused.getBoundingClientRect();
  return focused !== document.body && focused.checkVisibility({ visibilityProperty: true }) && width > 0 && bottom > 0 && top < innerHeight;
}

const seen = (window.onlooker = {
  deeds: [],
  outcomes: [], // for each action that the server has answered: its kind, and why it was refused
  run: null,
  /** What has the focus, and whether the screen offers anything to decide about. */
  situation: () => ({
    focused: document.activeElement.matches(".export *, .intake *") ? "files" : document.activeElement.id,
    hasImages: all(".tile, .stage").length > 0,
    hasChoice: all(".decisions [aria-disabled=false], .step, dialog").length > 0,
  }),
  isQuiet: () => text("#saved") === "All saved" && !text("#account")?.startsWith("Reading"),
  /** What has happened since the last report, and what is on the screen. */
  report: () => ({
    deeds: seen.deeds.splice(0),
    outcomes: seen.outcomes.splice(0),
    focus: hasVisibleFocus() || document.activeElement.outerHTML.slice(0, 200),
    tiles: all(".grid .tile:has([title])").map(readTile),
    viewer: text("#viewer-name") && { name: text("#viewer-name"), headline: text("#finding"), outdated: all("#freshness .updating").length > 0 },
  }),
  /** The middle of each thing that the selector finds and that a click there would reach. */
  targets: (selector) =>
    all(selector).flatMap((one) => {
      const { x, y, width, height } = one.getBoundingClientRect();
      const point = [x + width / 2, y + height / 2];
      return one.contains(document.elementFromPoint(...point)) ? [point] : [];
    }),
});

addEventListener("DOMContentLoaded", () => {
  document.body.addEventListener("click", noteClick, true);
  document.body.addEventListener("keydown", noteKey, true);
});

const realFetch = fetch;
let lastRequest;
window.fetch = async (url, options) => {
  const response = await realFetch(url, options);
  if (/^api\/(state|actions)/.test(url)) {
    const answer = await response.clone().json();
    seen.run = answer.run ?? seen.run;
    const { kind, request = lastRequest } = JSON.parse(options.body ?? "{}");
    if (request !== lastRequest) seen.outcomes.push({ kind, refusal: answer.detail ?? null }); // a restart makes the page send one again
    lastRequest = request;
  }
  return response;
};
