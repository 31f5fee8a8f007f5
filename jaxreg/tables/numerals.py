"""The grammar of one cell: numbers as people write them, durations, and words for "empty"."""

import decimal
import math
import re
from typing import NamedTuple

import numpy as np

EMPTY_WORDS = {"", "-", "--", "–", "—", "?", ".", "na", "n/a", "#n/a", "nan", "null", "none"}
TRUTHS = {"false": 0.0, "true": 1.0}
MARKS = {".": ",", ",": "."}  # a decimal mark, and the thousands separator that goes with it

_MOST_DECIMALS = 15  # that float64 holds
_NUMERALS = {
    mark: re.compile(
        rf"(?P<open>\()?(?P<sign>[-+−]?)(?P<currency>[$€£¥]?)\s*(?P<minus>-?)(?=[{mark}]?\d)"
        # Thousands come in threes or, in India, in twos before the last three.
        rf"(?P<whole>[1-9]\d{{0,2}}(?:[{other}'’\s]\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}|\d*)"
        rf"(?:[{mark}](?P<part>\d*))?(?:(?:[eE]|[dD](?=[-+]))(?P<power>[-+−]?\d{{1,3}}))?"
        r"\s*(?P<unit>[%$€£¥]?)(?(open)\))"
    )
    for mark, other in MARKS.items()
}
_DURATION = re.compile(r"(-?)(\d+):([0-5]\d)(?::([0-5]\d))?(\.\d+)?")
# A number that carries a bound, an error bar or a unit: "<0.5", "1.2 ± 0.1", "1.23(4)", "12 kg".
_QUANTITY = re.compile(
    r"(?:[<>≤≥~≈]=?\s*|(?:USD|EUR|GBP|CHF|JPY|CNY|INR) ?)?"
    r"(?P<number>[-+−]?[\d.,]+(?:[eE][-+]?\d+)?)"
    r"(?:\s*(?:±|\+/?-)\s*[\d.,]+|\(\d+\))?(?P<unit>\s*[^\d\s.,:/-]\D{0,11}(?:\d(?:/\D{1,4})?)?|)"
)


class Numeral(NamedTuple):
    plain: str  # as Python writes it
    unit: str  # "%", a currency sign, or nothing


def numeral(text: str, mark: str) -> Numeral | None:
    """What the text says under that decimal mark, if it is a number."""
    found = _NUMERALS[mark].fullmatch(text)
    if not found:
        return None
    sign = "-" * bool(found["open"] or found["minus"] or found["sign"] in ("-", "−"))
    part = f".{found['part']}" if found["part"] else ""
    power = f"e{found['power'].replace('−', '-')}" if found["power"] else ""
    plain = sign + re.sub(r"\D", "", found["whole"]) + part + power
    if found["unit"] == "%":
        plain = str(decimal.Decimal(plain).scaleb(-2))
    return Numeral(plain, found["unit"] or found["currency"])


def is_numeral(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in _NUMERALS.values())


def is_empty(text: str) -> bool:
    return text.lower() in EMPTY_WORDS


def plain_number(text: str) -> float | None:
    """NaN for an empty cell, and None for one that Python would not write for a number."""
    try:
        return math.nan if is_empty(text) else None if "_" in text else float(text)
    except ValueError:
        return None


def seconds(text: str) -> float | None:
    """Of h:mm or h:mm:ss. Only seconds have decimals, so 1:39.7 is minutes and seconds."""
    found = _DURATION.fullmatch(text)
    if not found:
        return None
    sign, first, second, third, decimals = found.groups()
    total = 60 * int(first) + int(second)
    if third or not decimals:
        total = 60 * total + int(third or 0)
    return float(f"{sign}{total}{decimals or ''}")


def unit_of(text: str) -> str | None:
    """What follows the number in a measurement: "" if nothing does, and None for other text."""
    if is_numeral(text):
        return ""
    found = _QUANTITY.fullmatch(text)
    return found["unit"] if found and is_numeral(found["number"]) else None


@np.errstate(all="ignore")
def last_place(values: np.ndarray) -> np.ndarray:
    """The last decimal place that each uses, such as 0.01: 1 if it is whole, and 0 if none is."""
    places = 10.0 ** np.arange(_MOST_DECIMALS + 1)
    scaled = values[..., None] * places
    whole = np.abs(scaled - np.round(scaled)) <= 1e-14 * np.abs(scaled)
    return np.where(whole.any(-1), 1 / places[whole.argmax(-1)], 0)
