// What a reader would see as wrong in the open page or drawing: text that is cut off, tiny, or on top of other text.
(leastPixels) => {
  const faults = [];
  const drawing = document.querySelector("svg");
  const edge = (drawing ?? document.body).getBoundingClientRect();
  if (!drawing && document.documentElement.scrollWidth > innerWidth) faults.push("the page scrolls sideways");
  for (const image of document.images) {
    if (!image.naturalWidth) faults.push(`not drawn: ${image.alt}`);
  }

  const boxes = [];
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode, parent = node.parentElement, text = node.data.trim().slice(0, 40);
    if (!text || !parent.checkVisibility() || parent.closest("style")) continue;
    const scale = drawing ? drawing.getScreenCTM().a : 1;
    if (parseFloat(getComputedStyle(parent).fontSize) * scale < leastPixels) faults.push(`too small: ${text}`);
    const range = document.createRange();
    range.selectNodeContents(node);
    const room = parent.closest("td, th, nav")?.getBoundingClientRect() ?? edge;
    for (const line of range.getClientRects()) {
      // A line's box is taller than its letters.
      const slack = 0.15 * Math.min(line.height, line.width);
      const box = { node, text, left: line.left + 0.5, right: line.right - 0.5, top: line.top + slack, bottom: line.bottom - slack };
      if (line.width < 1) continue;
      if ((parent.closest("nav") ? [room] : [room, edge]).some((r) => box.left < r.left || box.right > r.right || box.top < r.top || box.bottom > r.bottom)) {
        faults.push(`cut off: ${text}`);
      }
      boxes.push(box);
    }
  }
  boxes.sort((a, b) => a.top - b.top);
  boxes.forEach((box, index) => {
    for (let next = index + 1; next < boxes.length && boxes[next].top < box.bottom; next++) {
      const other = boxes[next];
      if (other.node !== box.node && other.left < box.right && box.left < other.right) {
        faults.push(`overlap: ${box.text} | ${other.text}`);
      }
    }
  });
  return faults;
}
