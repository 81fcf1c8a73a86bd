// Events: the photos and the frames of clips that one camera took in one go. The server says which belong together.

import { store } from "./store.js";

export const byTime = (a, b) => (a.event?.place ?? 0) - (b.event?.place ?? 0);
export const inTimeOrder = (ids) => ids.map((id) => store.images.get(id)).sort(byTime).map(({ id }) => id);

let latest = {};

/** A Map of each event's title to its images, in order of time. */
export function events() {
  if (latest.images !== store.images) {
    latest = { images: store.images, events: new Map() };
    for (const image of [...store.images.values()].filter((one) => one.event).sort(byTime)) {
      if (!latest.events.has(image.event.title)) latest.events.set(image.event.title, []);
      latest.events.get(image.event.title).push(image);
    }
  }
  return latest.events;
}

/** A screen has this filter only if there are events. `isOnScreen` tells the screen's images. */
export const eventFilter = (isOnScreen) => (events().size ? { events: ["By event", (image) => "event" in image && isOnScreen(image)] } : {});
