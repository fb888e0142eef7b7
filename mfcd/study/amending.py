"""The records that change a study's options, and keep its data, spending and pending experiments.

Where an option bears on how rows are held, the stored rows are read again as a first table would
be, with all of its checks, and the log states them anew.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mfcd.core.errors import InputError
from mfcd.journal import Ledger, Record, Request
from mfcd.journal.records import amend_record, ask_record, data_record, labels_record, tell_record
from mfcd.options import FitOptions, StudyOptions
from mfcd.study.terms import StudyTerms, stored_settings
from mfcd.tables import Layout, Samples, read_table
from mfcd.tables.cells import fold, text

# The file holds no more of the first table than these chose.
_FIXED = ("variables", "batch", "transpose")
_READING = {"fidelities", "kinds", "treatments", "log", "soft", "knockdowns", "controls", "missing"}
_MODEL = FitOptions.model_fields.keys() - {"ignore", "columns"}


class _Rereading(StudyOptions):
    refuses_codes = False  # the study has accepted these rows


def amendment(
    terms: StudyTerms, ledger: Ledger, changes: Mapping[str, Any], other_function: bool = False
) -> list[Record]:
    """No records if nothing changes. An option that is None goes back to its default.

    `other_function` is a change of method even under the same name.
    """
    old, before = terms.layout, terms.options.model_dump(mode="json")
    options = StudyOptions.check(before | dict(changes))
    given = _differences(before, options)
    for name in _FIXED:
        if name in given and (
            name != "variables" or {*(options.variables or old.variables)} != {*old.variables}
        ):
            raise InputError(
                f"{name} cannot be amended, since the study holds only what it read of its first "
                "table; start another from `mfcd export --format data`"
            )
    for name in {*options.ignore} & {*old.variables}:
        raise InputError(f"ignore: {name!r} is a variable of this study, and stays one")

    renamed, restated = dict(terms.former_names), list[Record]()
    new = Layout(old.variables, options, sorted({*old.unused, *options.ignore}), old.labels)
    if given.keys() & _READING or ("doses" in given and old.labels):
        renamed = _renamed_fidelities(old, new, ledger, renamed)
        new, samples = _read_again(old, new, ledger.samples(), renamed)
        restated = list(_restated(old, new, ledger, samples, renamed))
    changed = {"method": [before["method"], new.options.method]} if other_function else {}
    if not (changed := changed | _differences(before, new.options)):
        return []
    settings = stored_settings(new) | {"former_names": renamed}
    refit = bool(restated or changed.keys() & _MODEL)
    return [amend_record(settings, changed, refit), *restated]


def consequences(
    old: StudyTerms, new: StudyTerms, before: Samples, after: Samples
) -> Iterator[str]:
    """What an amendment has done that its author may not have meant."""
    was, now = (each.layout.fidelities[-1].name for each in (old, new))
    if new.former_names.get(fold(was)) == now:
        yield f"{len(after):,} rows and all plans at {was!r} are now at {now!r}, the real system"
    elif fold(was) != fold(now):
        yield f"{now!r} is now the real system, not {was!r}, and a blank fidelity stands for it"
    if count := int((after.soft & before.hard).any(axis=1).sum()):
        yield f"{count:,} rows now count as soft interventions, and stay so if the option is lifted"
    if count := int((np.isnan(after.values) & ~np.isnan(before.values)).sum()):
        yield f"{count:,} cells now count as not measured, and stay so if the option is lifted"


def _differences(before: Mapping[str, Any], options: FitOptions) -> dict[str, list[Any]]:
    after = options.model_dump(mode="json")
    return {name: [before[name], after[name]] for name in after if after[name] != before[name]}


def _renamed_fidelities(
    old: Layout, new: Layout, ledger: Ledger, earlier: Mapping[str, str]
) -> dict[str, str]:
    """Fidelities are matched by name. Only the default one may get another: the last."""
    names = {fold(each.name) for each in new.fidelities}
    renamed = {former: name for former, name in earlier.items() if former not in names}
    if old.options.fidelities is None and fold(old.fidelities[0].name) not in names:
        renamed[fold(old.fidelities[0].name)] = new.fidelities[-1].name
    used = {each.request.level for each in ledger.entries.values() if each.request}
    for level in sorted(used | set(np.unique(ledger.samples().level))):
        name = old.fidelities[level].name
        if fold(name) not in names | renamed.keys():
            raise InputError(
                f"fidelities: the study has data or experiments at {name!r}, so it must stay in "
                "the list; to keep it out of plans, give it a very high cost"
            )
    return renamed


def _read_again(
    old: Layout, new: Layout, samples: Samples, renamed: Mapping[str, str]
) -> tuple[Layout, Samples]:
    """The layout, with what the rows settle, and the rows under it."""
    table = old.table(samples).rename(columns={old.columns[r]: new.columns[r] for r in old.columns})
    fidelity = new.columns["fidelity"]
    table[fidelity] = [renamed.get(fold(name), name) for name in table[fidelity]]
    as_stored = {"variables": list(old.variables), "ignore": [], "transpose": False}
    reading = _Rereading.check(
        new.options.model_dump() | as_stored | {"columns": _label_columns(new)}
    )
    try:
        read, again = read_table(table, reading)
    except InputError as error:
        raise InputError(f"the study's data do not allow this amendment: {error}") from None
    lost = np.isnan(again.values) & ~np.isnan(samples.values)
    if lost.any() and new.options.model_dump()["missing"] == old.options.model_dump()["missing"]:
        row, at = np.argwhere(lost)[0]
        raise InputError(
            f"fidelities: the study has readings of {old.variables[at]!r} at "
            f"{table[fidelity][row]!r}, so that must still measure it"
        )
    settled = new.options.model_copy(update={"kinds": read.options.kinds, "log": read.options.log})
    return Layout(old.variables, settled, new.unused, read.labels), again


def _label_columns(layout: Layout) -> dict[str, str]:
    return {role: name for role, name in layout.columns.items() if role != "batch"}


def _restated(
    old: Layout, new: Layout, ledger: Ledger, samples: Samples, renamed: Mapping[str, str]
) -> Iterator[Record]:
    """The ledger again, if its codes for labels and fidelities or any of its rows have changed."""
    names = [fold(each.name) for each in new.fidelities]

    def recoded(request: Request) -> Request:
        name = fold(old.fidelities[request.level].name)
        settings = zip(request.variables, request.values, strict=True)
        values = [_code(old.shown(at, value), new, at) for at, value in settings]
        return replace(request, values=values, level=names.index(fold(renamed.get(name, name))))

    asked = [each.request for each in ledger.entries.values() if each.request]
    requests, before = list(map(recoded, asked)), ledger.samples()
    same_rows = np.array_equal(samples.values, before.values, equal_nan=True) and all(
        np.array_equal(vars(samples)[name], vars(before)[name])
        for name in ("hard", "soft", "level")
    )
    if new.labels != old.labels:
        yield labels_record(new.labels)
    if same_rows and requests == asked:
        return
    ends = np.cumsum([len(block) for block in ledger.blocks().values()])
    rows = np.split(np.arange(len(samples)), ends[:-1])
    blocks = dict(zip(ledger.blocks(), map(samples.take, rows), strict=True))
    yield data_record(blocks[0])
    yield ask_record(requests)
    yield tell_record(
        [replace(ledger.entries[id], samples=blocks.get(id)) for id in ledger.finished]
    )


def _code(value: float | str, layout: Layout, at: int) -> float:
    """A planned value as the layout holds it. A label that no row has is added to the layout's."""
    name = layout.variables[at]
    if (labels := layout.labels.get(name)) is None:
        if isinstance(value, str):
            raise InputError(f"kinds: an experiment sets {name!r} to the label {value!r}")
        return value
    if text(value) not in labels:
        if layout.kinds[at] == "ordinal":
            raise InputError(f"kinds: an experiment sets {name!r} to {value!r}, so list that too")
        labels = [*labels, text(value)]
        layout.labels = {**layout.labels, name: labels}
    return float(labels.index(text(value)))
