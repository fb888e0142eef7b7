"""From a table to a posterior over causal graphs."""

from collections.abc import Iterable, Sequence
from typing import Any

from mfcd.core.fidelity import Fidelity
from mfcd.options import FitOptions
from mfcd.posterior import Knowledge, Posterior, infer
from mfcd.tables import Layout, Table, read_table


def fit(
    table: Table,
    fidelities: Sequence[Fidelity] | None = None,
    variables: Sequence[str] | None = None,
    batch: str | None = None,
    required: Iterable[tuple[str, str]] = (),
    forbidden: Iterable[tuple[str, str]] = (),
    method: str = "collapsed",
    seed: int = 0,
    *,
    intervened: object = None,
    **options: Any,
) -> Posterior:
    """Infer a posterior over causal graphs from measurements.

    Args:
        table: a row per sample and a column per variable, as a DataFrame, a file's path (CSV, TSV,
            Excel, Parquet, h5ad), a NumPy array or an AnnData. The optional columns `intervention`
            and `fidelity` say which variables were set and which instrument read them.
        fidelities: the instruments, lowest first; the last one is the real system.
        variables: the columns to use, if not all; for an array, the names of its columns.
        batch: a label column whose groups of rows may each have their own offsets.
        required, forbidden: edges, as pairs (cause, effect).
        method: "collapsed" or "licence".
        intervened: instead of an `intervention` column, a mask that is 1 where a variable was set.

    Further keywords:
        ignore: columns to leave out, such as notes.
        kinds: {variable: "continuous", "binary", "ordinal", "categorical" or "count"}, or one word
            for all. A list of labels, lowest first, declares an ordinal. Others are inferred.
        treatments: columns that the experimenter controls, such as drugs or guides. They have no
            causes. A number is 0 unless applied, and a label rests at its control.
        log: True, or a list of variables, to model logarithms. Results keep the table's units.
        soft: True, or a list of variables, whose interventions leave them their parents.
        controls: more labels that mean no intervention, such as "DMSO".
        missing: more ways of writing "not measured", such as -999 or "n.d.".
        transpose: True if the table has a row for each variable.
        columns: other names for label columns, such as {"intervention": "perturbation"}.
        tiers: lists of variables, earliest first. No edge leads to an earlier tier.
        edge_priors: {(cause, effect): prior probability}.
        method_options: a dict of the method's own settings.
    """
    options |= dict(fidelities=fidelities, variables=variables, batch=batch, method=method)
    checked = FitOptions.check(options | dict(required=required, forbidden=forbidden, seed=seed))
    layout, samples = read_table(table, checked, intervened)
    data = layout.dataset(samples)
    return infer(
        data, prior_knowledge(layout), method, checked.seed, None, **checked.method_options
    )


def prior_knowledge(layout: Layout) -> Knowledge:
    options = layout.options
    priors = {(cause, effect): chance for cause, effect, chance in options.edge_priors}
    known = Knowledge.build(
        layout.variables, options.required, options.forbidden, options.tiers, priors
    )
    return known.without_causes(layout.treatments, layout.variables)
