"""One way of writing numbers for a whole file."""

from collections.abc import Collection

import numpy as np

from jaxreg.tables.cells import Cells, as_values, factorize
from jaxreg.tables.kinds import kind_of
from jaxreg.tables.notes import Note
from jaxreg.tables.numerals import MARKS, is_numeral, numeral

_BARE = str.maketrans("", "", "0123456789+-eE")  # takes out all that a number has but its mark
_SAMPLE = 200  # cells, where the rest of a block can only be the same
_UNUSUAL_MARK: dict[str | None, str] = {",": ",", ";": "."}  # by separator
_CHOOSE = "choose with --decimal . or --decimal ,"


def written_text(cells: Cells) -> list[str]:
    """Its cells that are text. A workbook's numbers follow no convention."""
    values = cells.values.tolist() if cells.is_text else []
    return values if set(map(type, values)) == {str} else [v for v in values if type(v) is str]


def _where(cells: Cells, text: str) -> str:
    position = [str(cell).strip() for cell in cells.values].index(text.strip())
    return f"{cells.where(position)}: {text!r}"


def _witness(cells: Cells) -> tuple[str, str] | None:
    """A decimal mark that one of its cells cannot be read without, and that cell."""
    for text in dict.fromkeys(t.strip() for t in written_text(cells) if "." in t or "," in t):
        marks = [mark for mark in MARKS if numeral(text, mark)]
        if len(marks) == 1:
            return marks[0], _where(cells, text)
    return None


class Convention:
    """Rewrites a file's numbers plainly, a block at a time. Its first evidence settles the mark."""

    def __init__(self, chosen: str | None, separator: str | None, notes: list[Note]):
        self._mark, self._reason = chosen, f"--decimal is {chosen!r}"
        self._separator, self._notes = separator, notes
        self._units: dict[str, dict[str, str]] = {}  # by column: each unit, and a cell that has it
        self._numeric: set[str] = set()

    def rewrite(self, columns: list[Cells], needed: Collection[int]) -> list[Cells]:
        """The cells may be of any types."""
        tidy = [cells._replace(values=as_values(cells.values)) for cells in columns]
        numeric = [
            place
            for place, cells in enumerate(tidy)
            if cells.is_text and kind_of(cells._replace(values=cells.values[:_SAMPLE])) == "number"
        ]
        self._numeric = {columns[place].name for place in numeric}
        for place in sorted(numeric, key=lambda place: place not in needed):
            found = None if self._mark else _witness(columns[place])
            # Another column may hold lists or item numbers, so it counts only for a usual mark.
            if found and (place in needed or found[0] != _UNUSUAL_MARK.get(self._separator)):
                self._mark, self._reason = found[0], f"{found[1]} has the decimal mark {found[0]!r}"
        for place in numeric:
            tidy[place] = self._plainly(columns[place], tidy[place], place in needed)
        return tidy

    def _are_bare(self, texts: list[str]) -> bool:
        """The usual case, and the quick one: only digits, signs and the decimal mark."""
        return set("".join(texts).translate(_BARE)) <= {self._mark}

    def _plainly(self, raw: Cells, tidy: Cells, needed: bool) -> Cells:
        bare = self._are_bare(written_text(raw))
        if (bare and self._mark != ",") or not (self._mark or needed):
            return tidy
        if bare:
            pointed = [t.replace(",", ".") if t.count(",") == 1 else t for t in tidy.values]
            return tidy._replace(values=np.array(pointed, object))
        texts, codes = factorize(tidy.values)
        found = ((text, numeral(text, self._mark or ".")) for text in texts)
        plain = np.array([number.plain if number else text for text, number in found], object)
        written = [isinstance(cell, str) for cell in raw.values]
        return tidy._replace(values=np.where(written, plain[codes], tidy.values))

    def check(self, cells: Cells) -> None:
        """Refuses a column of the latest block, as it was written, if it could be misread."""
        if cells.name not in self._numeric:
            return
        texts = written_text(cells)
        texts = texts[:_SAMPLE] if self._are_bare(texts) else texts
        texts = list(filter(is_numeral, dict.fromkeys(map(str.strip, texts))))
        if self._mark is None:
            self._assume_points(cells, texts)
        units = self._units.setdefault(cells.name, {})
        if any(isinstance(cell, float) and cell for cell in cells.values[:_SAMPLE]):
            units.setdefault("", "its plain numbers")
        if bracketed := [text for text in texts if text.startswith("(")]:
            note = Note(
                f"Numbers in brackets were read as negative, as at {_where(cells, bracketed[0])}."
            )
            self._notes.append(note)
        for text in texts:
            found = numeral(text, self._mark or ".")
            if found is None:
                raise ValueError(
                    f"{_where(cells, text)} is written another way, for {self._reason}; a file "
                    "must use one --decimal mark throughout"
                )
            if found.unit not in units and float(found.plain):
                self._add_unit(cells, text, found.unit)

    def _assume_points(self, cells: Cells, texts: list[str]) -> None:
        """With no evidence, 1.234 is taken as it stands only where 1,234 would be unusual."""
        # 987 beside 1.234 is how thousands look, and 987.000 beside it is how decimals do.
        ragged = self._separator in ("\t", None) and any(len(t) > 1 and t.isdigit() for t in texts)
        for text in texts:
            point, comma = (numeral(text, mark) for mark in MARKS)
            if point and comma and point != comma:
                if "," in text or self._separator == ";" or ragged:
                    raise ValueError(
                        f"{_where(cells, text)} could be {point.plain} or {comma.plain}; {_CHOOSE}"
                    )
                self._mark, self._reason = ".", f"{_where(cells, text)} was read with a point"
                return

    def _add_unit(self, cells: Cells, text: str, unit: str) -> None:
        units = self._units[cells.name]
        # A currency sign is often on the first row alone, but 45 beside 45% is unclear.
        for other in units:
            if (unit and other) or "%" in (unit, other):
                raise ValueError(
                    f"{_where(cells, text)} and {units[other]} differ in their {unit or other} "
                    "sign; write the whole column one way"
                )
        units[unit] = _where(cells, text)
        if unit == "%":
            self._notes.append(Note(f"Column {cells.name!r} was read as fractions: 5% is 0.05."))
