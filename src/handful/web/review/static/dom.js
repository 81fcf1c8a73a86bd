// Builds and updates elements. Users' text only ever becomes text nodes and attribute values.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export function picture(image, size = "small") {
  if (image.unreadable) return element("span", { className: "picture" }, "no picture");
  const src = `api/pictures/${image.id}?size=${size}`;
  return element("img", { className: "picture", loading: "lazy", draggable: false, alt: image.name, src });
}

/** Gives `parent` one child an item. Children are reused by key, so pictures and typed text stay. */
export function reconcile(parent, items, keyOf, create, update) {
  const keys = new Set(items.map(keyOf));
  const old = new Map();
  for (const child of [...parent.children]) {
    if (keys.has(child.key)) old.set(child.key, child);
    else child.remove();
  }
  let place = parent.firstElementChild;
  for (const item of items) {
    const child = old.get(keyOf(item)) ?? Object.assign(create(item), { key: keyOf(item) });
    if (child === place) place = place.nextElementSibling;
    else parent.insertBefore(child, place);
    update(child, item);
  }
}

let fading;

/** Says what has just happened, in the viewer if that is open. */
export function tell(text, failed = false) {
  const place = $("viewer").open ? $("viewer-message") : $("toast");
  place.textContent = text;
  place.classList.toggle("failed", failed);
  clearTimeout(fading);
  fading = setTimeout(() => setText($("toast"), ""), failed ? 10000 : 3000);
}
