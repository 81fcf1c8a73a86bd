// The slider for the false-reject rate, and what it does to the examples and the new images.

import { $, counted, element, setText } from "./dom.js";
import { coalesced, onState, state, update } from "./server.js";

const MOST_MARKS = 300;
const slider = $("rate");
let unsent = null;
let newImages = [];

export function showEffectOn(images) {
  newImages = images;
  draw();
}

function draw() {
  const { value, threshold, summary, scores } = state.rate;
  const percent = unsent ?? Number((100 * value).toPrecision(4));
  slider.max = Math.max(slider.max, percent);
  slider.value = percent;
  slider.ariaValueText = `${percent}%`;
  setText($("rate-value"), `${percent}%`);
  const unknown = newImages.filter((image) => image.status === "unknown").length;
  const effect = newImages.length ? ` Unknown now: ${unknown} of ${counted(newImages.length, "new image")}.` : "";
  const starting = !scores.length && state.pending.includes("threshold");
  setText($("rate-effect"), (starting ? "Calibrating the threshold." : summary) + effect);

  const fresh = newImages.map((image) => image.unknown_score);
  const [low, high] = [Math.min, Math.max].map((end) => end(threshold, ...scores, ...fresh));
  const place = (score) => `${3 + (94 * (score - low)) / (high - low || 1)}%`;
  const mark = (score) => {
    const line = element("i", { className: score > threshold ? "unknown" : "" });
    line.style.left = place(score);
    return line;
  };
  const every = Math.ceil(fresh.length / MOST_MARKS);
  $("scores").style.setProperty("--cut", place(threshold));
  $("example-scores").replaceChildren(...scores.map(mark));
  $("new-scores").replaceChildren(...fresh.filter((_, index) => index % every === 0).map(mark));
}

const send = coalesced(async () => {
  const sent = unsent;
  if (sent === null) return;
  try {
    await update("rate", { rate: sent / 100 });
  } finally {
    if (unsent === sent) unsent = null;
    draw();
  }
});

slider.oninput = () => {
  unsent = slider.valueAsNumber;
  draw();
  send();
};
onState(draw);
