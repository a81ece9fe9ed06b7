// What every page of the report needs beyond its theme.

// Font Awesome, which the theme loads after this, would search the explorer's whole chart for icons once for each marker.
window.FontAwesomeConfig = { observeMutations: false };

// A table that is too wide for a phone becomes a list, so that no figure is off the screen.
function stackIfTooWide(sheet) {
  sheet.classList.remove("stacked");
  if (window.innerWidth > 540 || sheet.scrollWidth <= sheet.clientWidth + 1) return;
  const headings = [...sheet.querySelectorAll("thead th")].map((heading) => heading.innerText.replace(/\n+/g, ", "));
  for (const cell of sheet.querySelectorAll("tbody td")) {
    cell.dataset.heading = headings[cell.cellIndex];
    cell.classList.toggle("empty", ["", "–"].includes(cell.textContent.trim()));
  }
  sheet.classList.add("stacked");
}

document.addEventListener("DOMContentLoaded", () => {
  const widths = new WeakMap();
  const observer = new ResizeObserver((entries) => {
    for (const { target, contentRect } of entries) {
      if (widths.get(target) !== contentRect.width) requestAnimationFrame(() => stackIfTooWide(target));
      widths.set(target, contentRect.width);
    }
  });
  document.querySelectorAll(".sheet").forEach((sheet) => observer.observe(sheet));
});

// The mark of figures from several sources lists them. Without scripts it leads to the bibliography.
document.addEventListener("click", (event) => {
  const mark = event.target.closest("a[data-sources]");
  if (!mark) return;
  event.preventDefault();
  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const list = make("div", { className: "cited", popover: "auto" });
  list.append(make("strong", { textContent: "Sources of these figures" }));
  for (const [source, links] of Object.entries(JSON.parse(mark.dataset.sources))) {
    const link = (address, textContent) => make("a", { href: new URL(address, mark.href || location.href), textContent });
    const files = () => [`${source}, files`, ...links.flatMap((address, i) => [" ", link(address, i + 1)])];
    list.appendChild(make("p")).append(...(links.length > 1 ? files() : [link(links[0], source)]));
  }
  list.addEventListener("toggle", ({ newState }) => newState === "closed" && list.remove());
  list.addEventListener("keydown", ({ key }) => key === "Escape" && list.hidePopover()); // the theme takes that key
  document.body.appendChild(list).showPopover();
  list.querySelector("a").focus();
});

// A printed page has its folded tables and sources, but not its code.
window.addEventListener("beforeprint", () => {
  const folded = [...document.querySelectorAll("article details:not([open], .hide)")];
  folded.forEach((details) => { details.open = true; });
  window.addEventListener("afterprint", () => folded.forEach((details) => { details.open = false; }), { once: true });
});

// A search result quotes prose only. A page that was opened from a folder may not read the others, and so quotes nothing.
document.addEventListener("DOMContentLoaded", () => {
  if (typeof Search === "undefined") return;
  DOCUMENTATION_OPTIONS.SHOW_SEARCH_SUMMARY = location.protocol !== "file:";
  const toText = Search.htmlToText;
  Search.htmlToText = (html, anchor) => {
    const page = new DOMParser().parseFromString(html, "text/html");
    page.querySelectorAll("table, details, form, .onlyprint").forEach((part) => part.remove());
    return toText(page.documentElement.outerHTML, anchor).replace(/\s+/g, " ");
  };
});
