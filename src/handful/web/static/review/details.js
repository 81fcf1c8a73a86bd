// What the server says about one image. It is fetched ahead, and again whenever the model or the image has changed.

import { useEffect, useState } from "../shared/ui.js";
import { ask, pictureUrl } from "./server.js";
import { store } from "./store.js";

let ahead = {};

/** An image's details depend on its own state and on the model. */
const stateOf = (image) => [image.id, image.label, image.decision, image.verdict, image.suggested].join();
const basisOf = (image) => `${stateOf(image)} ${store.state.fit}`;
const fetchDetails = (id) => ask(`images/${id}`).catch(() => null);

/** Loads the pictures of the images that come next, and the details of the first. */
export function useLookAhead(ids) {
  useEffect(() => {
    const images = ids.map((id) => store.images.get(id)).filter(Boolean);
    for (const { id, unreadable } of images) if (!unreadable) new Image().src = pictureUrl(id, "large");
    if (images.length) ahead = { id: images[0].id, basis: basisOf(images[0]), details: fetchDetails(images[0].id) };
  }, [ids.join()]);
}

/** The latest details, or null. They are `outdated` while newer ones are on their way, and `overtaken` if they are wrong by now. */
export function useDetails(image) {
  const [latest, setLatest] = useState({});
  const basis = basisOf(image);
  const early = ahead.basis === basis && ahead.details; // read now, since the next look ahead replaces it
  useEffect(() => {
    let wanted = true;
    const fetched = early ? early.then((details) => details ?? fetchDetails(image.id)) : fetchDetails(image.id);
    fetched.then((details) => wanted && details && setLatest({ ...details, basis, state: stateOf(image) }));
    return () => (wanted = false);
  }, [basis, store.connected]);
  return latest.id === image.id ? { ...latest, outdated: latest.basis !== basis, overtaken: latest.state !== stateOf(image) } : null;
}
