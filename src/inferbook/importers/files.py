"""Read one file with the importers that recognise its content."""

import re
from pathlib import Path

from inferbook.errors import InputError
from inferbook.importers import IMPORTERS, checks, json_text
from inferbook.importers.fields import plain
from inferbook.importers.protocol import Entry, Finding, Importer
from inferbook.project import read_text
from inferbook.store.imported import Imported
from inferbook.texts import printable

MAX_MB = 200
_MAX_REFUSED_ITEMS = 1000  # a trace or a data set that lies among the results may have millions
_CODE_FENCE = re.compile(r"^```\w*$", re.MULTILINE)  # results are often passed on in Markdown


def read(path: Path) -> list[Finding]:
    """Return the file's runs, and a reason for each part that is refused. There is at least one finding."""
    try:
        whole = Entry(plain(path.name) or "", text=_text(path))
        as_json = _importer_of(whole) is None and json_text.holds_json(whole.text)
        findings = _read_objects(whole) if as_json else _read_entry(whole)
    except InputError as error:
        return [Finding(error)]
    return findings or [Finding(InputError("it holds no row"))]


def _text(path: Path) -> str:
    if not path.is_file():
        raise InputError("it is not a regular file")
    size_mb = path.stat().st_size / 1e6
    if size_mb > MAX_MB:
        raise InputError(f"it has {size_mb:,.0f} MB, and the limit is {MAX_MB:.0f} MB")
    text = printable(read_text(path, MAX_MB)).replace("\xa0", " ")
    return _CODE_FENCE.sub("", text) if "```" in text else text


def _importer_of(entry: Entry) -> Importer | None:
    return next((importer for importer in IMPORTERS if importer.recognises(entry)), None)


def _read_objects(whole: Entry) -> list[Finding]:
    numbered: list[tuple[int, Finding]] = []
    number = refused = 0
    for number, fields in enumerate(json_text.objects(whole.text), 1):
        found = [Finding(fields)] if isinstance(fields, InputError) else _read_entry(Entry(whole.file, fields=fields))
        numbered += [(number, finding) for finding in found]
        reasons = [result for result, _ in found if isinstance(result, InputError)]
        refused += len(reasons)
        if refused > _MAX_REFUSED_ITEMS:
            problem = f"its refused items exceed the limit of {_MAX_REFUSED_ITEMS:,}, so the rest was not read"
            runs = [finding for _, finding in numbered if isinstance(finding.result, Imported)]
            return [*runs, Finding(InputError(f"{problem}. Item {number}: {reasons[0]}"))]
    if number == 1:
        return [finding for _, finding in numbered]
    return [Finding(result, f"item {item}, {place}" if place else f"item {item}") for item, (result, place) in numbered]


def _read_entry(entry: Entry) -> list[Finding]:
    importer = _importer_of(entry)
    if importer is None:
        titles = "; ".join(known.TITLE for known in IMPORTERS)
        return [Finding(InputError(f"it holds no result in a known format ({titles})"))]
    try:
        return [_checked(finding) for finding in importer.read(entry)]
    except InputError as error:
        return [Finding(error)]


def _checked(finding: Finding) -> Finding:
    reason = checks.contradiction(finding.result) if isinstance(finding.result, Imported) else None
    return Finding(InputError(reason), finding.place) if reason else finding
