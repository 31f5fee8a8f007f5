"""Which texts are the same category."""

import collections
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from jaxreg.tables.cells import Cells, as_text, factorize
from jaxreg.tables.notes import Note, listed
from jaxreg.tables.numerals import TRUTHS

# A stray in another letter case is at most this common, beside the usual spelling. In a code of
# one or two letters the case often has a meaning (AA and Aa, mM and MM), so it must be rarer.
_STRAY_WORD, _STRAY_CODE = 1 / 4, 1 / 15
# Spaces, unless they part two numbers; invisible characters; and the ".0" of a whole number.
_NO_MEANING = re.compile(r"(?<!\d) | (?!\d)|[\xad\u200b\u2060\ufeff]|(?<=\d)\.0+$")


def _exact(text: str) -> str:
    return _NO_MEANING.sub("", " ".join(unicodedata.normalize("NFKC", text).split()))


def _caseless(text: str) -> str:
    key = _exact(text).casefold()
    return f"{TRUTHS[key]:g}" if key in TRUTHS else key  # some containers give True as 1


def _families(texts: Iterable[str], key: Callable[[str], str]) -> dict[str, list[str]]:
    families = collections.defaultdict(list)
    for text in texts:
        families[key(text)].append(text)
    return families


def learn(cells: Cells, weight: np.ndarray, clean: bool) -> tuple[str, ...]:
    """The categories in sorted order, each in its commonest spelling."""
    texts, codes = factorize(as_text(cells))
    counts = dict(zip(texts, np.bincount(codes, weight).tolist(), strict=True))
    spellings = _families(sorted(texts), _exact).values()
    counts = {max(same, key=counts.__getitem__): sum(counts[t] for t in same) for same in spellings}
    for key, cases in _families(counts, _caseless).items() if clean else ():
        usual, *others = sorted(cases, key=counts.__getitem__, reverse=True)
        rare = _STRAY_WORD if sum(map(str.isalpha, key)) > 2 else _STRAY_CODE
        # Where two cases are common the case has a meaning, and so it has in a rare third.
        if all(counts[other] <= rare * counts[usual] for other in others):
            for other in others:
                del counts[other]
    return tuple(sorted(counts))


def look_up(cells: Cells, categories: Sequence[str], notes: list[Note]) -> np.ndarray:
    """Each cell's place among the categories, or -1."""
    texts, codes = factorize(as_text(cells))
    places = {label: place for place, label in enumerate(categories)}
    respelled = []
    for key in (_exact, _caseless):
        unknown = [text for text in texts if text not in places]
        families = _families(categories, key) if unknown else {}
        for text in unknown:
            if len(labels := families.get(key(text), [])) == 1:
                places[text] = places[labels[0]]
                respelled.append(f"{text!r} as {labels[0]!r}")
    if respelled:
        notes.append(Note(f"Read as one category, in column {cells.name!r}: {listed(respelled)}."))
    return np.array([places.get(text, -1) for text in texts])[codes]
