"""Which of the rows just told lie wildly out of line, and what the study does with them."""

from collections.abc import Iterator, Sequence

import numpy as np

from mfcd.journal import Entry, Ledger, Results
from mfcd.journal.duplicates import fingerprints
from mfcd.journal.ledger import RECENT_ROWS
from mfcd.model.wild_rows import Usual, wild_rows
from mfcd.tables import Layout, Samples
from mfcd.tables.cells import place

MOST_NAMED = 10
_MEND = "To mend them, tell the right values under those ids with --correct (`correct=True`)"


def without_wild_rows(samples: Samples, layout: Layout) -> Samples:
    wild = wild_rows(layout.dataset(samples))
    return samples.take(~wild) if wild.any() else samples


def suspect_rows(
    told: Sequence[Entry], read: Results, ledger: Ledger, layout: Layout, knocked_down: np.ndarray
) -> Iterator[str]:
    """Remarks on the entries `told`, which were `read` and are now in the ledger.

    `knocked_down` (d,) marks the variables whose interventions are meant to lower them.
    """
    blocks = ledger.recent(RECENT_ROWS + sum(len(entry.samples or ()) for entry in told))
    frame, samples = read.frame, Samples.join(list(blocks.values()))
    ids = np.repeat(list(blocks), list(map(len, blocks.values())))
    new = np.isin(ids, [entry.id for entry in told])
    if not new.any():
        return
    usual = Usual(layout.dataset(samples))
    wild = usual.wild_rows() & new
    # Far results are what a far setting is for, unless the setting is itself out of line.
    expected = usual.untried.any(axis=1) & ~usual.far_settings.any(axis=1)
    for entry in told:
        if request := entry.request:
            rows = np.flatnonzero(ids == entry.id)
            settings = samples.values[np.ix_(rows, np.array(request.variables, int))]
            as_planned = np.isclose(settings, request.values).all(axis=1)
            expected[rows] |= as_planned & usual.untried[rows].any(axis=1)
    expected |= (usual.far_below & samples.soft & knocked_down).any(axis=1)
    far = usual.far | usual.low & ~samples.hard
    odd = far.any(axis=1) & new & ~wild & ~expected

    def named(rows: np.ndarray) -> str:
        prints, names = fingerprints(read.samples), []
        for row in np.flatnonzero(rows)[:MOST_NAMED]:
            found = np.flatnonzero(prints == fingerprints(samples.take(np.array([row]))))
            # Once blank rows have been skipped, positions are no longer those of the table.
            known = len(found) and len(prints) == len(frame)
            names.append(f"{place(frame, found[0])} (id {ids[row]})" if known else f"id {ids[row]}")
        more = f" and {rows.sum() - MOST_NAMED} more" * int(rows.sum() > MOST_NAMED)
        return ", ".join(dict.fromkeys(names)) + more

    if wild.any():
        yield (
            f"{_rows(wild)} wildly out of line with the rest: {named(wild)}. Most readings there "
            "are far beyond anything that explains them, as at a wrong gain or in other units. "
            f"They are stored, but count for nothing unless a repeat agrees with them. {_MEND}"
        )
    if odd.any():
        columns = [repr(layout.variables[v]) for v in np.flatnonzero(far[odd].any(axis=0))]
        listed = ", ".join(columns[:MOST_NAMED]) + ", …" * (len(columns) > MOST_NAMED)
        yield (
            f"{_rows(odd)} far out of line in {listed}: {named(odd)}. In an experiment that may be "
            f"a true effect, so it counts in full unless its replicates contradict it; "
            f"check the readings. {_MEND}"
        )


def _rows(mask: np.ndarray) -> str:
    return "1 row is" if mask.sum() == 1 else f"{mask.sum()} rows are"
