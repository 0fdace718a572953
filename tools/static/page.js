// What the other scripts share: the page's language, its final layout, and the initial scroll.
"use strict";

/** Return `english` or `chinese`, according to the language of the page. */
function localize(english, chinese) {
  return document.documentElement.lang === "zh-CN" ? chinese : english;
}

/** Resolves once images, formulas and fonts have their final sizes. */
const layoutReady = new Promise((resolve) => addEventListener("load", resolve))
  .then(() => window.MathJax?.startup?.promise)
  .then(() => document.fonts.ready);

let hasUserInput = false;
for (const type of ["wheel", "pointerdown", "keydown"]) {
  addEventListener(type, () => (hasUserInput = true), { once: true, passive: true });
}

/** Return whether a script may set the scroll position without overriding the reader's own. */
function canSetInitialScroll() {
  return !hasUserInput && performance.getEntriesByType("navigation")[0]?.type === "navigate";
}

/** Return the URL's query parameter `name`, or null, and remove it from the address bar. */
function consumeUrlParameter(name) {
  const url = new URL(location);
  const value = url.searchParams.get(name);
  if (value !== null) {
    url.searchParams.delete(name);
    history.replaceState(history.state, "", url);
  }
  return value;
}

/** Return the element that the URL's fragment identifies, or null. */
function getFragmentTarget() {
  return document.getElementById(location.hash.slice(1));
}

// The browser scrolls to the fragment before MathJax changes the height of the content above it.
layoutReady.then(() => {
  const target = getFragmentTarget();
  if (!target || !canSetInitialScroll()) return;
  target.closest("details")?.setAttribute("open", "");
  target.scrollIntoView();
});

// On narrow screens the sidebars are modal dialogs, which the theme leaves open after a click.
document.addEventListener("click", ({ target }) => target.closest("a")?.closest("dialog")?.close());
