// The page always shows the model's latest opinion. These say when a newer one is on its way, or has just come.

import { useLayoutEffect, useRef, useState } from "../shared/ui.js";
import { store } from "./store.js";

const READING_MS = 700; // in which a key was probably meant for the answer before

/** Whether the model's opinion of an image may change, because it has not caught up with the decisions. */
export const isOutdated = (image) => store.outbox.length > 0 || store.state.outdated.includes(image.label ? "findings" : "answers");

/** The answer about an unlabelled image as one word, by which to tell that it has changed. Empty if there is none. */
export const gistOf = (image) => (image?.answer ? `${image.answer.decision ?? ""}/${image.answer.label ?? ""}` : "");

/** False for a moment after `value` has changed while `subject` stayed the same, so that nobody accepts it unread. */
export function useSteady(subject, value) {
  const held = useRef({}).current;
  const [, redraw] = useState();
  if (held.subject !== subject) Object.assign(held, { subject, value, steady: true });
  else if (value && held.value !== value) Object.assign(held, { value, steady: !held.value });
  useLayoutEffect(() => {
    if (held.steady) return;
    const timer = setTimeout(() => {
      held.steady = true;
      redraw({});
    }, READING_MS);
    return () => clearTimeout(timer);
  }, [subject, held.value]);
  return held.steady;
}
