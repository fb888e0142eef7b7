from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated

import typer

from mfcd.cli import parameters as given
from mfcd.cli.experiments import check_form_path, to_form
from mfcd.cli.output import count, err, hint, number, out, show, working

if TYPE_CHECKING:
    import pandas as pd

    from mfcd.cbo import Optimizer
    from mfcd.cbo.ledger import Trial
    from mfcd.study import Study

_SETS_SHOWN = 8


def optimize(
    path: given.StudyFile,
    target: Annotated[str, typer.Option(metavar="VARIABLE", help="The outcome to improve.")],
    maximize: Annotated[
        bool, typer.Option("--maximize/--minimize", help="Which way is better.")
    ] = False,
    budget: given.PlanBudget = None,
    n: given.PlanLength = None,
    max_size: Annotated[
        int | None, typer.Option(metavar="N", help="The most variables to set at once.")
    ] = None,
    output: given.PlanForm = None,
    as_format: given.AsFormat = given.Format.table,
) -> None:
    """Find which variables to set, and to what, for the best outcome."""
    import math

    import mfcd
    from mfcd.cbo import Optimizer
    from mfcd.cbo.optimizer import limits
    from mfcd.tables import as_csv, write_table

    allowed, most = limits(budget, n)
    study = mfcd.load(path)
    if output:
        check_form_path(output, study)
    left = (study.budget or math.inf) - study.spent - study.reserved
    with working("Optimising"):
        seed = study._options.seed
        optimizer = Optimizer(study, target, maximize=maximize, max_size=max_size, seed=seed)
        # The study learns the untouched mean from observations, so a control is never planned.
        trials = optimizer._ask(min(allowed, left), most, may_observe=False, controls=False)
    form = _form(trials, study)
    if output:
        write_table(form, output)

    if as_format == given.Format.csv:
        print(as_csv(form), end="")
    else:
        _show(optimizer, trials, "Highest" if maximize else "Lowest")
    if len(optimizer._settings["inert"]) == len(optimizer._problem.levers):
        err.print(f"Nothing that can be set is likely to affect {target}.")
    if not trials:
        if any(optimizer.sets):
            err.print("No experiment fits the budget.")
    elif output:
        hint(f"\nEnter the results in {output}, then optimise again after:", "tell", path, output)
    elif as_format == given.Format.table:
        hint("\nFor a form to enter the results in, add --output plan.csv")


def _form(trials: list[Trial], study: Study) -> pd.DataFrame:
    """The study's own form. Its rows have no id, so they are told as extra data."""
    import pandas as pd

    from mfcd.study.views import plan_table

    layout = study._layout
    rows = [
        {
            name: layout.shown(layout.variables.index(name), value)
            for name, value in trial.intervention.items()
        }
        | {
            layout.columns["intervention"]: ";".join(trial.intervention),
            layout.columns["fidelity"]: layout.fidelities[-1].name,
            layout.columns["cost"]: trial.cost,
        }
        for trial in trials
    ]
    return to_form(pd.DataFrame(rows, columns=plan_table([], layout).columns), study)


def _show(optimizer: Optimizer, trials: list[Trial], extreme: str) -> None:
    import pandas as pd

    best = optimizer.result
    if pd.notna(best.value):
        estimate = f"{number(best.value)} ± {best.std:.2g}"
        mean = "geometric mean" if best.target in optimizer._problem.logged else "mean"
        out.print(f"{extreme} {mean} of {best.target} so far: {estimate}", style="bold")
        out.print(f"with {_describe(best.intervention) or 'nothing set'}")
    if labels := optimizer._problem.labels.get(best.target):
        codes = {label: code for code, label in enumerate(labels) if label}
        out.print(f"{best.target} is scored as {_describe(codes)}")
    ranked = sorted(optimizer.sets.items(), key=lambda item: -item[1])
    sets = [(", ".join(sorted(names)) or "(nothing)", p) for names, p in ranked[:_SETS_SHOWN]]
    title = f"{count(len(ranked), 'set')} that could be best"
    if len(ranked) > _SETS_SHOWN:
        title += f"; the first {_SETS_SHOWN}"
    show(pd.DataFrame(sets, columns=["set", "weight"]), title, {"weight": ".2f"})
    if trials:
        shown = optimizer._problem.shown
        rows = [
            (_describe(shown(t.intervention)), t.cost, t.predicted, t.predicted_std) for t in trials
        ]
        title = f"{count(len(trials), 'experiment')} to run on the real system"
        show(pd.DataFrame(rows, columns=["set", "cost", "predicted", "±"]), title, {"±": ".2g"})


def _describe(setting: Mapping[str, float | str]) -> str:
    return ", ".join(f"{name} = {number(value)}" for name, value in setting.items())
