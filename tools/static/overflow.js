// Show a hint above each formula, table or code block that scrolls horizontally.
"use strict";
{
  const SCROLLER_SELECTOR = "div.math, pre, .pst-scrollable-table-container, .output.text_html";
  const TOLERANCE_PX = 1;

  /** Set `data-overflow` to the edges of `scroller` that clip content: "left", "right" or both. */
  function updateOverflow(scroller) {
    const maxScrollLeft = scroller.scrollWidth - scroller.clientWidth;
    const edges = [
      scroller.scrollLeft > TOLERANCE_PX && "left",
      maxScrollLeft - scroller.scrollLeft > TOLERANCE_PX && "right",
    ].filter(Boolean);
    if (edges.length) {
      scroller.dataset.overflow = edges.join(" ");
      scroller.dataset.hint = localize("Scroll sideways", "左右滑动查看");
      scroller.tabIndex = 0;
    } else if (scroller.dataset.overflow) {
      delete scroller.dataset.overflow;
      scroller.removeAttribute("tabindex");
    }
  }

  layoutReady.then(() => {
    // The hint changes the scroller's height, which must not happen during the observer's callback.
    const observer = new ResizeObserver((entries) =>
      requestAnimationFrame(() => entries.forEach(({ target }) => updateOverflow(target))),
    );
    for (const scroller of document.querySelectorAll(`.bd-article :is(${SCROLLER_SELECTOR})`)) {
      updateOverflow(scroller);
      observer.observe(scroller);
      scroller.addEventListener("scroll", () => updateOverflow(scroller), { passive: true });
    }
  });
}
