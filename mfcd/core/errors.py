"""How mfcd tells a user that something is wrong."""

import difflib
from collections.abc import Iterable, Sequence


class InputError(ValueError):
    """Bad input. The message names the column, row or option at fault."""


class MfcdWarning(UserWarning):
    """The work was done, but something about the data or the result needs attention."""


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, pointing to the nearest one that is."""
    by_folded = {option.casefold(): option for option in known}
    nearest = difflib.get_close_matches(str(name).casefold(), by_folded, n=1, cutoff=0.0)
    hint = f"; the nearest is {by_folded[nearest[0]]!r}" if nearest else ""
    return InputError(f"unknown {kind} {name!r}{hint}")


def position(kind: str, name: object, known: Sequence[str]) -> int:
    """Where `name` stands in `known`."""
    if str(name) not in known:
        raise unknown(kind, name, known)
    return known.index(str(name))
