// One image, large, with its heat map if the model draws one.

import { Button } from "../shared/controls.js";
import { html, useLayoutEffect, useRef, useState } from "../shared/ui.js";
import { pictureUrl } from "./server.js";
import { store } from "./store.js";

/** Whether an image has appeared, and so may be decided about, and the function that says that it has. */
export function useAppearance(image) {
  const [shownId, setShownId] = useState(null);
  return [Boolean(image?.unreadable) || shownId === image?.id, setShownId];
}

export function Stage({ image, onShown, withHeat = false, children }) {
  const [heat, setHeat] = useState(true);
  const [failedId, setFailedId] = useState(null);
  const large = useRef();
  const heatUrl = `api/heatmaps/${image.id}?fit=${store.state.fit}`;
  // A picture goes on loading after another has taken its place, and must then say nothing.
  const shown = ({ target }) => target.isConnected && onShown(image.id);
  const failed = (event) => {
    if (event.target.isConnected) setFailedId(image.id);
    shown(event);
  };
  useLayoutEffect(() => void (large.current?.complete && onShown(image.id)), [image.id]);
  if (image.unreadable || failedId === image.id) return html`<div class="stage"><p class="soft">No picture</p>${children}</div>`;
  return html`
    <div class="stage">
      <img key=${`small ${image.id}`} src=${pictureUrl(image.id)} alt="" draggable=${false} onLoad=${shown} />
      <img key=${image.id} ref=${large} src=${pictureUrl(image.id, "large")} alt=${image.name} draggable=${false}
           onLoad=${shown} onError=${failed} />
      ${withHeat && heat && html`<img key=${heatUrl} class="heat" src=${heatUrl} alt="Heat map" draggable=${false} />`}
      ${withHeat && html`<${Button} key="heat" keys="H" aria-pressed=${heat} onClick=${() => setHeat(!heat)}>Heat map<//>`}
      ${children}
    </div>`;
}
