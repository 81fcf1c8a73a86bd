// Above a list: search, any menus, order, refresh, and the way into the queue.

import { Button } from "../shared/controls.js";
import { html } from "../shared/ui.js";
import { counted } from "../shared/words.js";
import { go } from "./address.js";
import { counts } from "./catalogue.js";
import { layOut } from "./layout.js";
import { store, update } from "./store.js";

const refresh = () => update({ refreshes: store.refreshes + 1 });

/** The queue is a list, most doubtful first, with its first image open. */
function startQueue(screen) {
  const queue = screen === "examples" ? { screen, show: "attention" } : { screen, order: "doubt" };
  refresh();
  go({ ...queue, image: layOut(queue)[0]?.ids[0] });
}

export function Toolbar({ view, stale, children }) {
  const { examples, new: fresh } = counts().filters;
  const waiting = view.screen === "examples" ? examples.attention : fresh.all;
  const queueText = view.screen === "new" ? "Go through them" : waiting ? `Review ${counted(waiting, "suspect")}` : "No suspects";
  const search = ({ target }) => go({ q: target.value }, { small: Boolean(view.q) });
  return html`
    <div class="toolbar">
      <input id="search" type="search" aria-label="Search file names and classes" aria-keyshortcuts="/ F" dir="auto"
             placeholder="Search" autocomplete="off" value=${view.q ?? ""} onInput=${search} />
      ${children}
      <${Button} id="order" aria-pressed=${view.order === "doubt"} onClick=${() => go({ order: view.order ? null : "doubt" })}>
        Doubtful first
      <//>
      <${Button} id="refresh" keys="L" off=${!stale} onClick=${refresh}
                 title="Images stay where they are while you work. This moves them to where they now belong.">Refresh<//>
      <${Button} id="queue" class="primary" keys="N" off=${!waiting} onClick=${() => startQueue(view.screen)}>${queueText}<//>
    </div>`;
}
