// Lists the text on the screen that is cut, leaves the window or its button, or lies over other text.
() => {
  const SLACK = 1.5; // pixels
  const MAY_BE_SHORTENED = ".cut, .caption, .badge, #viewer-name, footer a"; // users' names, which end in an ellipsis
  const root = document.querySelector("dialog[open]") ?? document.body;
  const [faults, drawn] = [new Set(), []];
  const leaves = (box, frame, start, end) => box[start] < frame[start] - SLACK || box[end] > frame[end] + SLACK;

  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode()); ) {
    const [parent, text] = [node.parentElement, node.data.trim().slice(0, 40)];
    if (!text || parent.closest("select, .unseen") || !parent.checkVisibility({ visibilityProperty: true })) continue;
    const range = new Range();
    range.selectNodeContents(node);
    for (const { left, right, top, bottom, height } of range.getClientRects()) {
      const box = { left, right, top: top + height / 5, bottom: bottom - height / 5 }; // without the space between lines
      for (let frame = parent; frame && box.right > box.left && box.bottom > box.top; frame = frame.parentElement) {
        const [style, edges] = [getComputedStyle(frame), frame.getBoundingClientRect()];
        if (style.display === "inline") continue;
        for (const [overflow, start, end] of [[style.overflowX, "left", "right"], [style.overflowY, "top", "bottom"]]) {
          if (!leaves(box, edges, start, end) || (overflow === "visible" && !frame.matches("button, .card, dialog"))) continue;
          const scrolls = start === "top" && /auto|scroll/.test(overflow);
          if (!scrolls && !frame.matches(MAY_BE_SHORTENED)) faults.add(`cut by ${frame.className || frame.tagName}: ${text}`);
          [box[start], box[end]] = [Math.max(box[start], edges[start]), Math.min(box[end], edges[end])];
        }
      }
      if (box.right > box.left && box.bottom > box.top) drawn.push({ node, text, ...box });
    }
  }
  for (const [place, one] of drawn.entries()) {
    if (one.right > innerWidth + SLACK || one.left < -SLACK) faults.add(`outside the window: ${one.text}`);
    for (const other of drawn.slice(0, place)) {
      const across = Math.min(one.right, other.right) - Math.max(one.left, other.left);
      const down = Math.min(one.bottom, other.bottom) - Math.max(one.top, other.top);
      if (one.node !== other.node && across > SLACK && down > SLACK) faults.add(`“${one.text}” over “${other.text}”`);
    }
  }
  return [...faults];
};
