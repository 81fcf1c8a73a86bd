// Where each image of a view lies. Positions are held until the view changes or the user refreshes it, so that no
// answer from the server moves a thumbnail. Only ids are held: all that is shown of an image is read afresh.

import { useMemo, useRef } from "../shared/ui.js";
import { DECISIONS } from "../shared/words.js";
import { link } from "./address.js";
import { byName, isExcluded, matching } from "./catalogue.js";
import { byTime, inTimeOrder } from "./events.js";
import { gistOf } from "./freshness.js";
import { isSaving } from "./outbox.js";
import { store } from "./store.js";

const LAST = Number.MAX_SAFE_INTEGER;
const ARRIVALS = { key: "arrivals", kind: "arrivals", title: "Just arrived" };

const byUrgency = (a, b) => (a.urgency ?? LAST) - (b.urgency ?? LAST);
const byDoubt = (a, b) => byUrgency(a, b) || (b.doubt ?? -1) - (a.doubt ?? -1);

/** The section that an image belongs in. Sections come in order of `rank` and then of title. */
function sectionOf(image, view) {
  const { answer } = image;
  if (view.group) return { kind: "list", title: "Shots of one object" };
  if (view.show === "attention") return { kind: "list", title: "Suspects, worst first" };
  if (view.show === "events" && image.event) return { kind: "event", title: image.event.title };
  if (view.order === "doubt") return { kind: "list", title: "Most doubtful first" };
  if (view.show === "bursts") return { kind: "burst", title: store.images.get(image.group)?.name ?? "" };
  if (image.label) return { kind: "class", title: image.label };
  if (isExcluded(image)) return { kind: "list", title: "Set aside", rank: LAST };
  if (!answer) return { kind: "list", title: image.unreadable ? "Unreadable" : "Not sorted yet", rank: LAST };
  if (answer.decision) {
    return { kind: "list", title: DECISIONS[answer.decision].headline, rank: store.about.task.decisions.indexOf(answer.decision) };
  }
  if (answer.status === "known") return { kind: "known", title: answer.label, rank: 1 };
  return { kind: "unknown", title: `Unknown, group ${answer.cluster + 1}`, rank: 0 };
}

/** The sections as they would be now: [{ key, kind, title, ids }]. */
export function layOut(view) {
  const order = view.order === "doubt" ? byDoubt : view.show === "events" ? byTime : byUrgency;
  const sections = new Map();
  for (const image of matching(view).sort(order)) {
    const section = sectionOf(image, view);
    const key = `${section.kind} ${section.title}`;
    if (!sections.has(key)) sections.set(key, { rank: 0, ...section, key, ids: [] });
    sections.get(key).ids.push(image.id);
  }
  if (view.show === "events") return [...sections.values()].map((event) => ({ ...event, ids: inTimeOrder(event.ids) }));
  return [...sections.values()].sort((a, b) => a.rank - b.rank || byName(a.title, b.title));
}

/** The held sections with any new images at the very end, where they move no other. */
function withArrivals(sections, sectionNow) {
  const placed = new Set(sections.flatMap((section) => section.ids));
  const arrivals = [...sectionNow.keys()].filter((id) => !placed.has(id));
  if (!arrivals.length) return sections;
  const last = sections.at(-1);
  const joinsLast = last.kind === "arrivals" || arrivals.every((id) => sectionNow.get(id).key === last.key);
  return joinsLast ? sections.with(-1, { ...last, ids: [...last.ids, ...arrivals] }) : [...sections, { ...ARRIVALS, ids: arrivals }];
}

/** Whether new images are still being read or sorted. */
export const isArriving = () => Boolean(store.drop?.busy || store.state.reading || store.state.pending.includes("sorting"));

/**
 * The held layout. It is also renewed after a drop, a move of the slider or a restart, once the answers have come,
 * unless the user is `busy` or has begun to work in the list meanwhile, which `touch` records.
 */
export function useLayout(view, busy) {
  const address = link({ ...view, image: null });
  const fresh = useMemo(() => layOut(view), [address, store.images]);
  const sectionNow = useMemo(() => new Map(fresh.flatMap((section) => section.ids.map((id) => [id, section]))), [fresh]);
  const held = useRef({ generation: 0 }).current;
  const settled = view.screen === "new" ? !isArriving() : !store.state.outdated.includes("findings");
  if (held.offers !== store.offers) Object.assign(held, { offers: store.offers, due: true, touched: false });
  const isAsked = held.address !== address || held.refreshes !== store.refreshes;
  if (isAsked || (!held.sections.length && fresh.length) || (held.due && settled && !held.touched && !busy)) {
    Object.assign(held, { address, refreshes: store.refreshes, sections: fresh, generation: held.generation + 1 });
    Object.assign(held, { due: !settled && view.screen === "new", touched: false, images: store.images, gists: new Map() });
  } else if (held.sectionNow !== sectionNow && held.sections.length) {
    held.sections = withArrivals(held.sections, sectionNow);
  }
  held.sectionNow = sectionNow;

  const { sections, generation } = held;
  const stale = useMemo(() => JSON.stringify(sections) !== JSON.stringify(fresh), [sections, fresh]);
  const ids = useMemo(() => sections.flatMap((section) => section.ids), [sections]);

  /** Whether a heading is still true of an image. Each fit numbers the unknown groups anew, so any of them will do. */
  const belongs = (id, section) => {
    const now = sectionNow.get(id);
    return Boolean(now) && (now.key === section.key || section.kind === "arrivals" || (now.kind === "unknown" && section.kind === "unknown"));
  };
  /** The images that a section's count names, and that its buttons act on. */
  const members = (section) => section.ids.filter((id) => belongs(id, section) && !isSaving(id));
  const hasChanged = (image) => {
    if (!held.gists.get(image.id)) held.gists.set(image.id, gistOf(held.images.get(image.id)) || gistOf(image));
    return Boolean(image.answer) && held.gists.get(image.id) !== gistOf(image);
  };
  const touch = () => (held.touched = true);
  return { address, generation, sections, ids, stale, matches: sectionNow.size, belongs, members, hasChanged, touch };
}

/** The items in the order in which they first came, until `key` changes. None leaves before that. */
export function useHeldOrder(items, key) {
  const held = useMemo(() => new Set(), [key]);
  for (const item of items) held.add(item);
  return [...held];
}
