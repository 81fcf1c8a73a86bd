// A list of images to find, select and decide about: the examples, or the new images.

import { Button } from "../shared/controls.js";
import { classes, html, useMemo, useRef } from "../shared/ui.js";
import { number } from "../shared/words.js";
import { go } from "./address.js";
import { choicesFrom, counts } from "./catalogue.js";
import { DecisionButtons } from "./decisions.js";
import { ListEnd } from "./ends.js";
import { Grid, useGrid } from "./grid.js";
import { Heading } from "./heading.js";
import { Intake } from "./intake.js";
import { useLayout } from "./layout.js";
import { AccuracyLink } from "./model.js";
import { RateSlider } from "./rate.js";
import { useNavigation, useSelection } from "./selection.js";
import { Limits, Menus, Sidebar } from "./sidebar.js";
import { store } from "./store.js";
import { Tile } from "./tile.js";
import { Toolbar } from "./toolbar.js";
import { Viewer } from "./viewer.js";

export function Browser({ view }) {
  const scroller = useRef();
  const open = store.images.get(view.image);
  const selection = useSelection();
  const { cursor, selected } = selection;
  const layout = useLayout(view, Boolean(open || store.dialog || selected.size));
  const grid = useGrid(scroller, layout.sections);
  const { pick, onScroll } = useNavigation({ scroller, layout, grid, selection, open });
  const choices = useMemo(() => choicesFrom(view), [layout.address, !open && store.images]); // the viewer covers them
  const unlabelled = view.screen === "new";

  const tabStop = grid.boxes.has(cursor) ? cursor : layout.ids[0];
  const tile = (id, section) => {
    const image = store.images.get(id);
    const onClick = (event) => (event.shiftKey || event.ctrlKey || event.metaKey ? pick(id, event) : image && go({ image: id }));
    return html`
      <${Tile} id=${id} image=${image} current=${id === cursor} selected=${selected.has(id)} tabStop=${id === tabStop}
               changed=${image && layout.hasChanged(image)} showsFolder=${!unlabelled && section.kind !== "class"}
               underItsClass=${section.kind === "known" && layout.belongs(id, section)}
               onFocus=${() => selection.setCursor(id)} onSelect=${(event) => pick(id, event)} onClick=${onClick} />`;
  };
  const heading = (section) => html`<${Heading} section=${section} members=${layout.members(section)} view=${view} onSelect=${selection.toggle} />`;

  const chosen = selected.size ? [...selected] : grid.isOnScreen(cursor) ? [cursor] : [];
  const images = chosen.map((id) => store.images.get(id)).filter(Boolean);
  const inBurst = images.length === 1 && !selected.size && counts().groups.has(images[0].group);
  const deselect = () => selection.select([]);
  const filters = { view, choices, address: layout.address };
  return html`
    <div class=${classes({ browser: true, covered: open })} inert=${Boolean(open)}>
      <${Sidebar} ...${filters}>${unlabelled ? html`<${RateSlider} />` : html`<${AccuracyLink} />`}<//>
      <div class=${classes({ listing: true, selecting: selected.size, idle: !selected.size && !cursor })}>
        <${Toolbar} view=${view} stale=${layout.stale}><${Menus} ...${filters} /><//>
        ${unlabelled && html`<${Intake} />`}
        <${Limits} view=${view} />
        <div class="bar">
          <div class="row grow">
            <bdi id="chosen" class="cut">
              ${selected.size ? `${number(images.length)} selected` : images[0]?.name ?? html`<span class="soft">Nothing selected</span>`}
            </bdi>
            ${selected.size > 0 && html`<${Button} class="plain" keys="Escape" quiet onClick=${deselect}>Deselect<//>`}
            ${inBurst && html`<${Button} class="plain" keys="B" onClick=${() => go({ screen: "examples", group: cursor })}>Show burst<//>`}
          </div>
          <${DecisionButtons} images=${images} unlabelled=${unlabelled} done=${deselect}
                              withKeys=${!selected.size || chosen.some(grid.isOnScreen)} />
        </div>
        <div class="scroller" ref=${scroller} tabindex="-1" data-home onScroll=${onScroll} onPointerDown=${layout.touch}>
          <${Grid} grid=${grid} kept=${tabStop} heading=${heading} tile=${tile} />
          <${ListEnd} view=${view} layout=${layout} />
        </div>
      </div>
    </div>
    ${open && html`<${Viewer} image=${open} ids=${layout.ids} unlabelled=${unlabelled} />`}`;
}
