"""Noticing a table that has a row for each reading, rather than for each sample."""

from collections.abc import Collection

import pandas as pd

from mfcd.core.errors import InputError
from mfcd.tables.cells import as_strings
from mfcd.tables.row_names import holds_text

_MOST_COLUMNS = 10  # a long table has a few identifiers, a variable's name and a value


def refuse_long_form(frame: pd.DataFrame, variables: list[str], declared: Collection[str]) -> None:
    """One column of text names what was read, one holds the readings, and the rest say of what.

    Such a table would be refused for its text in any case. This names the better remedy.
    """
    if frame.shape[1] > _MOST_COLUMNS:
        return
    texts = [name for name in frame if holds_text(frame[name])]
    suspects = [name for name in texts if name in variables and name not in declared]
    numbers = [name for name in frame if name not in texts]
    if not suspects or not numbers:
        return
    frame = frame.apply(as_strings)
    value = max(reversed(numbers), key=lambda name: frame[name].nunique())
    for name in sorted(suspects, key=lambda name: frame[name].nunique()):
        keys = [each for each in variables if each not in (name, value)]
        if not 2 <= frame[name].nunique() <= len(frame) / 2:
            continue
        # Each sample recurs, once for each variable.
        if not keys or (
            not frame.duplicated([*keys, name]).any()
            and frame.duplicated(keys, keep=False).mean() > 0.5
        ):
            index = f"index={keys!r}, " if keys else ""
            raise InputError(
                f"the table seems to be in long form, with variables named in column {name!r} and "
                f"their readings in {value!r}; pivot it to a column for each variable, as in "
                f"table.pivot({index}columns={name!r}, values={value!r}). If {name!r} is itself "
                "a variable, declare it in `kinds` or `treatments`"
            )
