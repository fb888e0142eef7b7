"""The first table of a fit or study, which settles what its variables are."""

from itertools import compress

import numpy as np

from mfcd.core.errors import InputError, position
from mfcd.core.kinds import MOST_LEVELS
from mfcd.core.memory import enough_memory
from mfcd.options import FitOptions
from mfcd.tables.cautions import (
    warn_of_blank_treatments,
    warn_of_repeated_rows,
    warn_of_reversed_fidelities,
)
from mfcd.tables.cells import text
from mfcd.tables.columns import find_variables, label_columns
from mfcd.tables.declared import declared_kind, find_labels
from mfcd.tables.files import Table, read_selection
from mfcd.tables.layout import Layout
from mfcd.tables.limits import check_shape
from mfcd.tables.missing import clear_codes, without_codes
from mfcd.tables.numerals import to_numbers, warn_of_points
from mfcd.tables.orientation import check_orientation
from mfcd.tables.row_names import without_counter
from mfcd.tables.samples import Samples
from mfcd.tables.selection import Selection
from mfcd.tables.treatments import with_one_control

_TEXT_ADVICE = (
    ". If it labels batches, name it with --batch; if it says what was set, call it "
    "'intervention'; if it names drugs or guides, use --treatments; if it is a variable, declare "
    "it with --kinds NAME=categorical; else leave it out with --ignore (in Python: batch=, "
    "treatments=, kinds=, ignore=)"
)


def read_table(
    table: Table, options: FitOptions, intervened: object = None
) -> tuple[Layout, Samples]:
    """The layout's options are the given ones, with what the table itself has settled."""
    wanted = options.variables and list(map(text, options.variables))
    treatments = options.treatments
    wanted = wanted and [*wanted, *(name for name in treatments if name not in wanted)]
    columns = label_columns(options, wanted or treatments)
    expected = [*(wanted or treatments), columns["intervention"], columns["fidelity"]]

    def is_category(name: str) -> bool:
        return name in treatments or declared_kind(options, name) in MOST_LEVELS

    frame = read_selection(
        table,
        # Of an AnnData, the treatments are annotations.
        Selection(wanted, [*columns.values(), *treatments], options.ignore),
        is_category,
        bool(options.transpose),
        lambda frame: check_orientation(frame, expected) if options.transpose is None else None,
    )
    for name in treatments:
        position("column in treatments:", name, frame.attrs["header"])
        if name in options.ignore:
            raise InputError(f"{name!r} is listed under both `treatments` and `ignore`")
    named = [*treatments, *(() if isinstance(options.kinds, str) else options.kinds)]
    factors = frame.select_dtypes("category").columns
    declared = {*named, *factors, *filter(is_category, frame.columns)}
    frame = without_codes(frame, options.missing, skip=list(columns.values()))
    variables = find_variables(frame, columns, wanted, options.ignore, declared)
    check_shape(len(frame), len(variables))
    if not len(frame):
        raise InputError("the table has no rows of measurements")
    options, labels = find_labels(frame, variables, options)
    frame = with_one_control(frame, labels, options)
    with enough_memory("reading the table", len(frame) * len(variables)):
        values = to_numbers(frame, _TEXT_ADVICE, skip=labels, names=variables)
    clear_codes(values, options.missing)
    if wanted is None and not any(name in named for name in variables[:1]):
        variables, values = without_counter(variables, values)
    if len(variables) < 2:
        raise InputError(f"a graph needs at least 2 variables, and the table has {variables}")
    if set(variables) <= set(treatments):
        raise InputError("every variable is a treatment, so the table has nothing to act on")

    warn_of_points(frame, [name for name in variables if name not in labels])
    unused = sorted(set(frame.attrs["header"]) - set(variables))
    layout = Layout(variables, options, unused, labels)
    if options.log is True and (switches := _switches(values) & layout.log).any():
        logged = list(compress(variables, layout.log & ~switches))
        layout = Layout(variables, options.model_copy(update={"log": logged}), unused, labels)
    targets, levels = layout.targets(frame, intervened), layout.levels(frame)
    frame = with_one_control(layout.place_values(frame, *targets), labels, options)
    layout = layout.with_labels_of(frame)
    layout.enter_codes(frame, values)
    samples = layout.samples(frame, values, targets, levels)
    layout.check_kinds(frame, samples)
    warn_of_repeated_rows(frame, samples.values)
    warn_of_blank_treatments(frame, variables, treatments, samples)
    warn_of_reversed_fidelities(layout.fidelities)
    return layout, samples


def _switches(values: np.ndarray) -> np.ndarray:
    """(d,) bool: the columns of 0 and 1, or false and true, which have no use for a logarithm."""
    bits = (values == 0) | (values == 1) | np.isnan(values)
    return bits.all(axis=0) & (values == 0).any(axis=0)
