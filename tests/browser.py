"""Open a built report in Chromium from files, without a network: by default as a phone in dark mode would."""

import re
import shutil
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

from playwright.sync_api import sync_playwright

RUN_PAGES = 12  # they share one template, and a GPU night makes well over a hundred
WRONG_TEXT = {
    "raw TeX": r"\\[A-Za-z]{2,}|\$\$|\$[A-Za-z][^$\s]*\$|[_^]\{",
    "a Python value": r"\b(nan|inf|NaN|undefined)\b|\bNone\b(?! (of|is) )|<(HTML|Chart)|\{\}",
}
LOOK = """async () => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const article = document.querySelector("article") ?? document.body;
  const TOPIC = all("article .rerun").length > 1 ? "section:has(> h2)" : "section:has(> h1)";
  const code = all(".cell_input").filter((input) => input.checkVisibility()).length;
  all("details").forEach((folded) => { folded.open = true; });
  for (let frame = 0; frame < 4; frame++) await new Promise(requestAnimationFrame);
  const wide = [document.documentElement, article].some((box) => box.scrollWidth > box.clientWidth + 1);
  const hidden = all(".sheet").filter((sheet) => sheet.scrollWidth > sheet.clientWidth + 1).length;
  const unanswered = all("article .rerun").filter((rerun) => {
    const topic = all("article section").findLast((section) => section.contains(rerun) && section.matches(TOPIC));
    return topic.querySelector(".cell_output")?.querySelector(".admonition.tip, .findings, form, .explorer") == null;
  }).length;
  all("pre, code, .cause").forEach((quoted) => quoted.replaceWith("quoted"));
  const headed = all("article section > :is(h2, h3)");
  return {
    wide,
    text: article.innerText,
    links: all("a[href]").map((link) => link.href),
    hidden,
    unsourced: all("article .evidence.published:not([href])").length,
    unanswered,
    code,
    bare: headed.filter((h) => h.parentElement.innerText.trim() === h.innerText.trim()).map((h) => h.innerText),
    pictures: all("article img").map((img) => ({
      drawn: img.naturalWidth > 0, alt: img.alt, data: !!img.closest(".cell_output")?.querySelector("a.data"),
    })),
  };
}"""


@contextmanager
def tab(width=390, color_scheme="dark", offline=True):
    """A page, and the list that collects its errors."""
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert program, "There is no chromium on the PATH. docs/development.md says how to install it."
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        chromium = playwright.chromium.launch(executable_path=program, args=[only_loopback])
        page = chromium.new_page(viewport={"width": width, "height": 800}, color_scheme=color_scheme, offline=offline)
        errors = []
        page.on("console", lambda message: message.type == "error" and errors.append(f"console: {message.text}"))
        page.on("pageerror", lambda error: errors.append(f"script: {error.message}"))
        page.on("requestfailed", lambda request: errors.append(f"not loaded: {request.url}"))
        yield page, errors


def _broken(links, text_of):
    for link in (urlsplit(link) for link in set(links) if link.startswith("file:")):
        target = Path(unquote(link.path))
        if not target.is_file() or (link.fragment and f'id="{unquote(link.fragment)}"' not in text_of(target)):
            yield f"broken link: {target.name}#{link.fragment}".rstrip("#")


def _flaws(seen, chapter):
    yield from ["scrolls sideways"] * seen["wide"] + ["shows code"] * bool(seen["code"])
    yield from (f"{what}: {found[0]}" for what, text in WRONG_TEXT.items() if (found := re.search(text, seen["text"])))
    yield from (f"nothing under: {heading}" for heading in seen["bare"])
    for picture in seen["pictures"]:
        needs = {"picture": picture["drawn"], "alt text": " " in picture["alt"], "CSV": picture["data"]}
        yield from (f"a chart has no {what}" for what, there in needs.items() if not there)
    if chapter:
        yield from ["a table's figures are off the screen"] * bool(seen["hidden"])
        yield from ["does not open with its takeaway"] * bool(seen["unanswered"])


def faults(html, **screen):
    chapters = sorted([*html.glob("notebooks/*.html"), *html.glob("book/*.html")])
    runs = sorted(html.glob("runs/*.html"), key=lambda path: -path.stat().st_size)[:RUN_PAGES]
    assert chapters
    found, text_of = [], cache(Path.read_text)
    with tab(**screen) as (page, errors):
        for path in [*chapters, *runs, *html.glob("*.html")]:
            redirect = re.search(r'http-equiv="refresh" content="0; url=(.*?)"', text_of(path), re.IGNORECASE)
            if redirect:
                found += [f"{path.stem}: {what}" for what in _broken([urljoin(path.as_uri(), redirect[1])], text_of)]
                continue
            page.goto(path.as_uri())
            seen = page.evaluate(LOOK)
            wrong = [*_flaws(seen, path in chapters), *_broken(seen["links"], text_of), *errors]
            if seen["unsourced"] and (html / "notebooks/sources.html").exists():  # articles have no other address
                wrong.append("a published figure has no link")
            found += [f"{path.stem}: {what}" for what in wrong]
            errors.clear()
    return found
