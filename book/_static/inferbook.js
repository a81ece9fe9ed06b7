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

function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

// With one address, the source's name is the link. With several, each gets a numbered link.
function citation(source, addresses, base) {
  const link = (address, text) => element("a", { href: new URL(address, base), textContent: text });
  const line = element("p");
  if (addresses.length === 1) {
    line.append(link(addresses[0], source));
  } else {
    line.append(`${source}, files`);
    addresses.forEach((address, index) => line.append(" ", link(address, index + 1)));
  }
  return line;
}

// The mark of figures from several sources lists them. Without scripts it leads to the bibliography.
document.addEventListener("click", (event) => {
  const mark = event.target.closest("a[data-sources]");
  if (!mark) return;
  event.preventDefault();
  const list = element("div", { className: "cited", popover: "auto" });
  list.append(element("strong", { textContent: "Sources of these figures" }));
  for (const [source, addresses] of Object.entries(JSON.parse(mark.dataset.sources))) {
    list.append(citation(source, addresses, mark.href || location.href));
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
