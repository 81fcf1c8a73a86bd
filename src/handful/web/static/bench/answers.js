// One image with its answer in words, the tally of a drop of several, and the list of all answers.

import { html } from "../shared/ui.js";
import { answerInWords, counted, DECISIONS, number, sentence } from "../shared/words.js";

// The kinds of answer, worst first. An image that is still waiting outranks every good answer: it may yet fail.
const KINDS = {
  fail: { words: "fail", tone: "bad" },
  unanswered: { words: "not answered", tone: "bad" },
  error: { words: "unreadable", tone: "bad" },
  review: { words: "for review", tone: "warn" },
  unknown: { words: "unknown", tone: "warn" },
  waiting: { words: "waiting", tone: "" },
  unsure: { words: "not sure", tone: "warn" },
  pass: { words: "pass", tone: "good" },
  known: { words: "known", tone: "good" },
  found: { words: "with objects", tone: "good" },
  empty: { words: "empty", tone: "" },
  skipped: { words: "left out", tone: "" },
};
const ORDER = Object.keys(KINDS);
const SYSTEM_FILE = /system file/;

function kindOf({ answer, objects, cause }) {
  if (cause) return SYSTEM_FILE.test(cause) ? "skipped" : "unanswered";
  if (!answer) return "waiting";
  if (answer.status === "error") return "error";
  if (answer.decision) return answer.decision;
  if ([answer, ...objects].some(({ status }) => status === "unknown")) return "unknown";
  if (objects.length) return "found";
  if (answer.status === "empty") return "empty";
  return answerInWords(answer).tone === "warn" ? "unsure" : "known";
}

export const worstFirst = (looks) => [...looks].sort((a, b) => ORDER.indexOf(kindOf(a)) - ORDER.indexOf(kindOf(b)));

function objectsInWords({ objects }) {
  const counts = new Map();
  for (const { label } of objects) counts.set(label, (counts.get(label) ?? 0) + 1);
  const listed = [...counts].sort((a, b) => b[1] - a[1]).map(([label, count]) => `${number(count)} ${label ?? "unknown"}`);
  return { headline: counted(objects.length, "object"), detail: `${listed.join(", ")}.` };
}

function wordsFor(look) {
  const { answer, cause } = look;
  if (cause) return { headline: kindOf(look) === "skipped" ? "Left out" : "No answer", detail: sentence(cause), tone: KINDS[kindOf(look)].tone };
  if (!answer) return { headline: "Looking…", detail: "", tone: "" };
  if (look.objects.length) return { ...objectsInWords(look), tone: KINDS[kindOf(look)].tone };
  if (answer.status === "empty") return { headline: "Nothing found", detail: "", tone: "" };
  if (answer.error && answer.decision) {
    const reading = answer.status === "error" ? "It cannot be read: " : "";
    return { ...DECISIONS[answer.decision], detail: sentence(`${reading}${answer.error}`) };
  }
  if (answer.error && answer.status === "unknown") return { headline: "Unknown", detail: sentence(answer.error), tone: "warn" };
  return answerInWords(answer);
}

export function Tally({ looks }) {
  const counts = ORDER.map((kind) => [KINDS[kind], looks.filter((look) => kindOf(look) === kind).length]).filter(([, count]) => count);
  return html`
    <p id="tally" class="headline">
      ${counted(looks.length, "file")}:${" "}
      ${counts.map(([{ words, tone }, count], index) => html`${index > 0 && ", "}<span class=${tone}>${number(count)} ${words}</span>`)}
    </p>`;
}

export function Answer({ look }) {
  const { headline, detail, tone } = wordsFor(look);
  const { answer } = look;
  const { picture, drawing } = answer ?? {};
  return html`
    <div class="answer card ${tone}">
      <div class="photo">${picture && html`<img src=${drawing ?? picture} alt=${!drawing ? "The image" : answer.decision ? "The image with its heat map" : "The image with its boxes"} />`}</div>
      <div class="stack">
        <p id="headline"><bdi>${headline}</bdi></p>
        <p id="detail">${detail}</p>
        <p class="soft"><bdi>${look.name}</bdi></p>
      </div>
    </div>`;
}

export function Looks({ id, title, looks, shown, show }) {
  return html`
    <section class="stack" aria-labelledby=${id}>
      <h2 id=${id}>${title}</h2>
      <ul class="earlier">
        ${looks.map((look) => html`
          <li key=${look.number}>
            <button aria-pressed=${look === shown} onClick=${() => show(look)}>
              <span class="photo">${look.answer?.picture && html`<img src=${look.answer.picture} alt="" />`}</span>
              <span class="grow">
                <b class=${wordsFor(look).tone}><bdi>${wordsFor(look).headline}</bdi></b>
                <span class="soft"><bdi>${look.name}</bdi></span>
              </span>
            </button>
          </li>`)}
      </ul>
    </section>`;
}
