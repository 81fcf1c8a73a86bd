// Dropped images: their answers, the groups of unknown look-alikes, and making examples of them.

import { $, counted, element, reconcile, setText, tell } from "./dom.js";
import { showEffectOn } from "./rate.js";
import { createRow, fillRow, keepingFocus } from "./rows.js";
import { ask, coalesced, onState, update } from "./server.js";

const FILES_AT_ONCE = 6;
const MOST_BYTES = 99e6; // in a request, leaving room for its headers
const MOST_LISTED = 8;
const SYSTEM_FILE = /^(\..*|__macosx|thumbs\.db|desktop\.ini)$/i;
const leftOut = new Set();
let groups = [];
let unreadable = [];

const refresh = coalesced(async () => {
  groups = await ask("new");
  draw();
});

function draw() {
  const images = groups.flatMap((group) => group.images);
  const keyOf = (group) => (group.label === null ? `unknown ${group.images[0].id}` : `known ${group.label}`);
  keepingFocus($("groups"), () => reconcile($("groups"), groups, keyOf, createGroup, fillGroup));
  setText($("new-count"), String(images.length));
  $("new-count").hidden = !images.length;
  $("clear-new").hidden = !images.length && !unreadable.length;
  const rest = unreadable.length > MOST_LISTED ? [`and ${unreadable.length - MOST_LISTED} more`] : [];
  const lines = [`${counted(unreadable.length, "file")} could not be read:`, ...unreadable.slice(0, MOST_LISTED), ...rest];
  setText($("unreadable"), lines.join("\n"));
  $("unreadable").hidden = !unreadable.length;
  showEffectOn(images);
}

function createGroup({ label }) {
  const name = element("input", { value: label ?? "", placeholder: "Name this class", ariaLabel: "Class name" });
  Object.assign(name, { required: true, autocomplete: "off", autocapitalize: "off" }).setAttribute("list", "labels");
  const submit = element("button", { className: label === null ? "primary" : "" });
  const form = element("form", {}, name, submit);
  const row = Object.assign(createRow(form), { submit });
  form.onsubmit = async (event) => {
    event.preventDefault();
    tell((await update("new/add", { ids: row.chosen, label: name.value })).undo);
  };
  return row;
}

function fillGroup(row, group) {
  const { label, images } = group;
  row.chosen = images.map((image) => image.id).filter((id) => !leftOut.has(id));
  row.classList.toggle("unknown", label === null);
  setText(row.submit, `Add ${counted(row.chosen.length, "example")}`);
  row.submit.disabled = !row.chosen.length;
  const size = counted(images.length, "image");
  const heading = label === null ? { title: `Group ${groups.indexOf(group) + 1}`, warning: "unknown" } : { title: label };
  fillRow(row, { ...heading, size }, images, (tile, image) => {
    tile.ariaPressed = !leftOut.has(image.id);
    tile.title = `${image.name}: closest to ${image.closest}. Click to leave it out, or to take it back.`;
    if (leftOut.has(image.id)) return "left out";
    return label === null ? "" : `${Math.round(100 * image.confidence)}%`;
  });
}

/** Sends a few files at a time, so that answers appear as they come. */
async function classify(files) {
  const fitting = files.filter((file) => file.size <= MOST_BYTES);
  unreadable = files.filter((file) => file.size > MOST_BYTES).map((file) => `${file.name}: it is over 99 MB`);
  try {
    for (let done = 0; done < fitting.length; ) {
      setText($("progress"), `Classifying ${done + 1} of ${fitting.length}…`);
      const form = new FormData();
      let size = 0;
      for (const file of fitting.slice(done, done + FILES_AT_ONCE)) {
        if ((size += file.size) > MOST_BYTES) break;
        form.append("files", file);
        done += 1;
      }
      unreadable.push(...(await ask("new", form)).unreadable);
      refresh();
    }
  } finally {
    setText($("progress"), "");
    refresh();
  }
}

async function filesUnder(entry) {
  if (SYSTEM_FILE.test(entry.name)) return [];
  if (entry.isFile) return [await new Promise((resolve, reject) => entry.file(resolve, reject))];
  const reader = entry.createReader();
  const files = [];
  for (let batch; (batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length; ) {
    files.push(...(await Promise.all(batch.map(filesUnder))).flat());
  }
  return files;
}

export async function takeDrop(transfer) {
  const items = [...transfer.items].filter((item) => item.kind === "file");
  const found = items.map((item) => (item.webkitGetAsEntry() ? filesUnder(item.webkitGetAsEntry()) : item.getAsFile()));
  await classify((await Promise.all(found)).flat());
}

$("choose").onclick = () => $("files").click();
$("files").onchange = ({ target }) => {
  classify([...target.files]);
  target.value = "";
};
$("clear-new").onclick = async () => {
  await ask("new/clear", {});
  unreadable = [];
  leftOut.clear();
  refresh();
};
$("groups").onclick = ({ target }) => {
  const id = target.closest(".tile")?.key;
  if (!id) return;
  if (!leftOut.delete(id)) leftOut.add(id);
  draw();
};
onState(refresh);
