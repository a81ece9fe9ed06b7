"""The one language of `--only` and of `compare`'s sides: a name, or terms joined by commas that must all hold."""

from collections.abc import Callable, Collection, Set
from dataclasses import dataclass
from fnmatch import fnmatchcase

from inferbook.errors import suggest


@dataclass(frozen=True)
class Pattern:
    """For each term, the known words that it stands for. Words are in lower case, and a term may use `*`."""

    terms: dict[str, set[str]]
    stretches: dict[str, list[str]]  # the parts of each term that is only a stretch of names, such as bf16/tp2

    @classmethod
    def parse(cls, text: str, known: Collection[str], respell: Callable[[str], str] = str) -> "Pattern":
        """Return the pattern that a text stands for, given all the words that anything has.

        `respell` replaces aliases in a term. It comes second, since an engine's flag may have the name of an alias.
        A term that is a whole name stands for that name alone, and not for the longer ones that contain it.
        """
        text = text.strip().lower()
        whole = any(one in known or _containing(one, known) for one in (text, respell(text)))  # a name may hold commas
        terms = {}
        stretches = {}
        for term in [text] if whole else split(text):
            terms[term] = _matching(term, known) or _matching(respell(term), known)
            for spelling in (term, respell(term)):
                if not terms[term]:
                    terms[term] = _containing(spelling, known)
                    stretches[term] = spelling.split("/")
        return cls(terms, stretches)

    @property
    def unknown(self) -> str | None:
        """The first term that stands for no word, if there is one."""
        return next((term for term, words in self.terms.items() if not words), None)

    def holds(self, words: Set[str]) -> bool:
        """Return whether something with these words meets every term."""
        return all(words & wanted for wanted in self.terms.values())


def _matching(term: str, known: Collection[str]) -> set[str]:
    return {word for word in known if word == term or fnmatchcase(word, term)}


def _containing(term: str, known: Collection[str]) -> set[str]:
    """Return the names of which the term is several whole parts in a row."""
    if "/" not in term:
        return set()
    return {word for word in known if f"/{term}/" in f"/{word}/" or fnmatchcase(f"/{word}/", f"*/{term}/*")}


def split(text: str) -> list[str]:
    """Return the terms between the commas."""
    return [term.strip() for term in text.split(",") if term.strip()]


def remedy(term: str, known: Collection[str], otherwise: str) -> str:
    """Return the nearest word as a question, or `otherwise` if none is near."""
    hint = suggest(term, sorted(known))
    return hint if hint.startswith("Did") else otherwise
