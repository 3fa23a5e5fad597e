"""The one exception type for a user's mistake, and wording that its messages share."""

from collections.abc import Iterable
from difflib import get_close_matches

LONGEST_QUOTE = 60


class EvenhandError(ValueError):
    """The input or the options cannot be used. The message names the cause and the fix."""


def quoted(value: object) -> str:
    """A user's value, safe to print: control characters are escaped and long text is cut."""
    text = str(value)
    return repr(text if len(text) <= LONGEST_QUOTE else text[:LONGEST_QUOTE] + "...")


def listing(values: Iterable[object], most: int = 12) -> str:
    """Values in a sentence: 'a', 'b' and 'c'."""
    everything = list(values)
    shown = [quoted(value) for value in everything[:most]]
    if len(everything) > most:
        shown.append(f"{len(everything) - most:,} more")
    return in_words(shown) or "nothing"


def in_words(parts: Iterable[str]) -> str:
    """Phrases joined by commas and a final "and"."""
    *others, last = list(parts) or [""]
    return f"{', '.join(others)} and {last}" if others else last


def suggestion(typed: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing when none is near."""
    by_folded = {name.casefold(): name for name in known}
    nearest = get_close_matches(typed.casefold(), by_folded, n=1)
    return f" Did you mean {quoted(by_folded[nearest[0]])}?" if nearest else ""
