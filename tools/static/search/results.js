// The search page: run the query in the URL and list the results.
"use strict";
{
  const MAX_RESULT_COUNT = 50;
  const MIN_RESULT_COUNT = 10; // partial matches extend a shorter list to this length

  function createResultUrl(section, terms) {
    const url = new URL(document.documentElement.dataset.content_root + section.url, location);
    const text = [section.title, section.prose, section.code].join(" ");
    const words = findMatches(text, terms).map(({ start, end }) => text.slice(start, end));
    url.searchParams.set("highlight", [...new Set(words)].join(" ").toLowerCase());
    return url;
  }

  function renderResult({ section, terms, coverage }) {
    const link = createElement("a", "", ...renderText(section.title, terms));
    link.href = createResultUrl(section, terms);
    const pageTitle = createElement("span", "", ...renderText(section.page_title, terms));
    const source = createElement("p", "search-source", pageTitle);
    if (coverage < 1) {
      source.append(createElement("span", "search-partial", localize("Partial match", "部分匹配")));
    }
    const hasMatch = (text) => findMatches(text, terms).length > 0;
    const showsCode = !hasMatch(section.prose) && !hasMatch(section.title) && hasMatch(section.code);
    const excerpt = renderText(selectExcerpt(showsCode ? section.code : section.prose, terms), terms);
    const className = showsCode ? "search-excerpt search-code" : "search-excerpt";
    return createElement("li", "", link, source, createElement("p", className, ...excerpt));
  }

  function formatStatus(query, matchCount) {
    if (matchCount === 0) {
      return localize(`No section contains all of “${query}”.`, `没有小节完整匹配“${query}”。`);
    }
    const subject = matchCount === 1 ? "1 section matches" : `${matchCount} sections match`;
    const limit = localize(` The best ${MAX_RESULT_COUNT} are shown.`, `显示前 ${MAX_RESULT_COUNT} 个。`);
    return (
      localize(`${subject} “${query}”.`, `共有 ${matchCount} 个小节匹配“${query}”。`) +
      (matchCount > MAX_RESULT_COUNT ? limit : "")
    );
  }

  function showResults(query) {
    const results = searchIndexes
      .flatMap((index) => scoreSections(index, query))
      .sort((a, b) => (b.coverage === 1) - (a.coverage === 1) || b.score - a.score);
    const matchCount = results.filter(({ coverage }) => coverage === 1).length;
    const resultCount = Math.min(Math.max(matchCount, MIN_RESULT_COUNT), MAX_RESULT_COUNT);
    const list = document.getElementById("search-results");
    list.append(...results.slice(0, resultCount).map(renderResult));
    document.getElementById("search-status").textContent = formatStatus(query, matchCount);
    document.addEventListener("DOMContentLoaded", () => {
      const { startup } = MathJax;
      startup.promise = startup.promise.then(() => MathJax.typesetPromise([list]));
    });
  }

  const input = document.querySelector(".bd-article input[type=search]");
  input.value = new URLSearchParams(location.search).get("q")?.trim() ?? "";
  if (input.value) showResults(input.value);
  else input.focus();
}
