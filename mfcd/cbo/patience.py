"""When a run of failures means that the experiment is broken, and not just badly placed."""

from collections.abc import Sequence

from mfcd.core.errors import InputError

_WITH_BUG = 5  # exceptions in a row, before anything has worked
_OTHERWISE = 10  # even if half of all settings fail, so many in a row come once in 1,000 times


class NotFinite(InputError):
    """The experiment returned NaN or an infinity, which says that its setting has no result."""


def is_exhausted(errors: Sequence[Exception], has_results: bool) -> bool:
    """`errors` are those of the latest failures in a row."""
    is_bug = not has_results and not any(isinstance(error, NotFinite) for error in errors)
    return len(errors) >= (_WITH_BUG if is_bug else _OTHERWISE)
