// The boxes that the server proposes for an image. They are fetched ahead, and again whenever their basis has changed.

import { useEffect, useMemo, useState } from "../../shared/ui.js";
import { ask, pictureUrl, Refusal } from "../server.js";
import { store } from "../store.js";
import { areaOf, isLive, isOpen, overlap, sharedArea } from "./frames.js";

const NONE = { basis: "", boxes: [] };
const SAME_OBJECT = 0.4; // the overlap from which a box that is there already answers a proposal
const SAME_MISTAKE = 0.6; // and from which a rejected one does

let queue = Promise.resolve();

/** One request at a time, so that a run of edits does not pile up work for the server. It is dropped once unwanted. */
function fetchProposals(id, isWanted) {
  const failed = (error) => (error instanceof Refusal ? { basis: store.state.basis, boxes: [], failure: error.message } : null);
  return (queue = queue.then(() => (isWanted() ? ask(`proposals/${id}`).catch(failed) : null)));
}

function answers(box, { corners }) {
  if (!isLive(box)) return overlap(box.corners, corners) > SAME_MISTAKE;
  return box.label ? overlap(box.corners, corners) > SAME_OBJECT : sharedArea(box.corners, corners) > areaOf(corners) / 2;
}

/**
 * `boxes` are the proposals that no decision has answered. They are `loading` until the first have come, and `outdated`
 * while newer ones are being worked out. `batch` differs whenever other boxes have come. `error` says what is wrong
 * with the image, and `failure` what is wrong with the server. `upcoming` is the next image to box.
 */
export function useProposals(frame, upcoming) {
  const [latest, setLatest] = useState({});
  const { basis, run, pending } = store.state;
  const isAsked = isOpen(frame) && basis !== "";
  useEffect(() => {
    let wanted = isAsked;
    fetchProposals(frame.id, () => wanted).then((found) => {
      if (!wanted || !found) return;
      setLatest({ ...found, id: frame.id });
      if (!upcoming) return;
      new Image().src = pictureUrl(upcoming.id, "large");
      if (store.state.fitted) fetchProposals(upcoming.id, () => wanted); // The server keeps them.
    });
    return () => (wanted = false);
  }, [frame.id, isAsked, basis, run, store.connected]);

  const found = isAsked && latest.id === frame.id ? latest : NONE;
  const boxes = useMemo(() => found.boxes.filter((one) => !frame.boxes.some((box) => answers(box, one))), [found, frame.boxes]);
  const batch = useMemo(() => JSON.stringify(found.boxes.filter(({ faint }) => !faint)), [found]);
  const outdated = isOpen(frame) && (found.basis !== basis || pending.includes("audit"));
  return { boxes, batch, error: found.error, failure: found.failure, loading: isAsked && found === NONE, outdated };
}
