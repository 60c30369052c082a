"""The ways in which a user names columns."""

import re
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase

from crfbench.data.relation import tidy
from crfbench.errors import UserError, unknown

_END = re.compile(r"(first|last):(\d{1,9})")
_SHOWN = 8


def find(name: str, names: Collection[str]) -> str | None:
    """The column of this name, or else the only one that differs from it just in letter case."""
    return name if name in names else find_all([name], names)[0]


def find_all(wanted: Iterable[str], names: Collection[str]) -> list[str | None]:
    """`find` for each name that is wanted, with one pass over the columns."""
    by_folded: dict[str, str | None] = {}
    for name in names:
        by_folded[name.casefold()] = None if name.casefold() in by_folded else name
    return [name if name in names else by_folded.get(tidy(name).casefold()) for name in wanted]


def require(name: str, names: Collection[str], source: str) -> str:
    if (found := find(name, names)) is None:
        raise _no_column(name, names, source)
    return found


def select(patterns: Iterable[str], names: Sequence[str], source: str) -> list[str]:
    """The columns that the patterns match, in the order asked for. A pattern that matches none is an error.

    A pattern is tried as a name, `first:N` or `last:N`, a glob, a range `a..b`, and a list with commas.
    """
    chosen: list[str] = []
    known = dict.fromkeys(names)
    for pattern in patterns:
        if (end := _END.fullmatch(pattern)) and not 0 < int(end[2]) <= len(names):
            raise UserError(f"{source} has {len(names):,} columns, so '{pattern}' cannot be taken from it.")
        if found := matches(pattern, known):
            chosen += found
        elif "," in pattern.strip(", "):
            chosen += select(filter(None, map(str.strip, pattern.split(","))), names, source)
        else:
            raise _no_column(pattern, names, source)
    return list(dict.fromkeys(chosen))


def listing(names: Sequence[str]) -> str:
    """Names for a message, the first few in full."""
    shown = ", ".join(repr(name[:60]) for name in names[:_SHOWN])
    return shown + (f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else "")


def matches(pattern: str, names: Collection[str]) -> list[str]:
    if (exact := find(pattern, names)) is not None:
        return [exact]
    ordered = list(names)
    if end := _END.fullmatch(pattern):
        count = int(end[2])
        return ordered[:count] if end[1] == "first" else ordered[-count:]
    for fold in (str, str.casefold):
        if found := [name for name in names if fnmatchcase(fold(name), fold(tidy(pattern)))]:
            return found
    first, last = find_all(pattern.partition("..")[::2], names)
    return ordered[ordered.index(first) : ordered.index(last) + 1] if first and last else []


def _no_column(name: str, names: Collection[str], source: str) -> UserError:
    message = str(unknown("column", name, names)).partition("Choose from")
    choices = f"The columns are {listing(list(names))}." if message[1] else ""
    return UserError(f"{source}: {message[0]}{choices}", about=name)
