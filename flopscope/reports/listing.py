"""A list of names, short enough for a sentence."""

from collections.abc import Iterable


def listed(names: Iterable[str], most: int = 6) -> str:
    """The first few, each once, and how many more there are."""
    unique = list(dict.fromkeys(names))
    more = f" and {len(unique) - most:,} more" if len(unique) > most else ""
    return ", ".join(unique[:most]) + more
