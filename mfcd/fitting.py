"""From a table to a posterior over causal graphs."""

from collections.abc import Iterable, Sequence
from typing import Any

from mfcd.core.errors import InputError
from mfcd.core.fidelity import Fidelity
from mfcd.core.imports import is_reference
from mfcd.options import FitOptions, OwnMethod, own_method
from mfcd.posterior import Knowledge, Posterior, State, from_draws, infer
from mfcd.tables import Layout, Samples, Table, read_table


def fit(
    table: Table,
    fidelities: Sequence[Fidelity] | None = None,
    variables: Sequence[str] | None = None,
    batch: str | None = None,
    required: Iterable[tuple[str, str]] = (),
    forbidden: Iterable[tuple[str, str]] = (),
    method: str | OwnMethod = "collapsed",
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
        method: "collapsed", "licence", or your own function, or its import path. That takes the
            table, and returns a bool array of graphs (G, d, d) or `Particles`.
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
    function = own_method(method)
    return posterior_of(*read_table(table, checked, intervened), function)


def posterior_of(
    layout: Layout, samples: Samples, function: OwnMethod | None, warm: State | None = None
) -> Posterior:
    """The fit that the layout's options ask for. They only name the user's own `function`."""
    data, knowledge, options = layout.dataset(samples), prior_knowledge(layout), layout.options
    if not is_reference(options.method):
        return infer(data, knowledge, options.method, options.seed, warm, **options.method_options)
    if function is None:
        raise InputError(
            f"this takes a new fit by the study's own method {options.method}, and mfcd runs no "
            "code that a study file names. Give the function again: load(path, method=...), or "
            "--method MODULE:FUNCTION"
        )
    from mfcd.posterior.own import draw

    table, names = layout.table(samples), layout.variables
    draws = draw(function, table, names, knowledge, options.seed, options.method_options)
    return from_draws(data, knowledge, options.seed, draws)


def prior_knowledge(layout: Layout) -> Knowledge:
    options = layout.options
    priors = {(cause, effect): chance for cause, effect, chance in options.edge_priors}
    known = Knowledge.build(
        layout.variables, options.required, options.forbidden, options.tiers, priors
    )
    return known.without_causes(layout.treatments, layout.variables)
