from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mfcd.cli import parameters as given
from mfcd.cli.experiments import open_file, show_budget
from mfcd.cli.output import count, err, hint, number, out, show, working
from mfcd.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from mfcd.cbo import Optimizer
    from mfcd.cbo.terms import OptimizerTerms
    from mfcd.journal import Request
    from mfcd.study import Study

_RECORD = (
    "Keep the optimisation in this file, with its pending and failed experiments. The first call "
    "creates it; results are then told to it, and not to the study."
)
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
    constraint: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="Such as 'A + B <= 1'. Can be repeated."),
    ] = None,
    record: Annotated[Path | None, typer.Option(metavar="FILE", help=_RECORD)] = None,
    output: given.PlanForm = None,
    as_format: given.AsFormat = given.Format.table,
    method: given.OwnMethod = None,
) -> None:
    """Find which variables to set, and to what, for the best outcome."""
    import mfcd
    from mfcd.cbo import Optimizer
    from mfcd.cbo.optimizer import advisor_of
    from mfcd.journal import journal_of, plan_limits
    from mfcd.journal.views import plan_table
    from mfcd.tables import as_csv, write_table

    allowed, most = plan_limits(budget, n)
    study = mfcd.load(path, method=method)
    left = journal_of(study).left
    if output and not record:
        journal_of(study).check_form_path(output)
    with working("Optimising"):
        if record and record.exists():
            optimizer = _continued(record, target, maximize, max_size, constraint)
            if len(study.amendments):
                advice = (
                    "Amendments of the study do not reach an optimisation once it has begun. Use:"
                )
                hint(advice, "amend", record)
        elif record and left <= 0:
            raise InputError(f"the budget of {path} is used up; raise it with `mfcd amend`")
        else:
            optimizer = Optimizer(
                study,
                target,
                maximize=maximize,
                path=record,
                seed=study.options["seed"],
                constraints=constraint,
                max_size=max_size,
                budget=left if record and study.budget else None,
            )
        advisor = advisor_of(optimizer)
        if output and record:
            advisor.journal.check_form_path(output)
        # The study learns the untouched mean from observations, so a control is never planned.
        allowed = allowed if record else min(allowed, left)
        requests = advisor.ask(allowed, most, False, controls=False, output=record and output)
    terms = advisor.journal.terms
    form = plan_table(requests, terms) if record else _study_form(requests, terms, study)
    if output and not record:
        write_table(form, output)

    if as_format == given.Format.csv:
        print(as_csv(form), end="")
    else:
        show_best(optimizer)
        _show_plan(optimizer, requests, terms)
        if record:
            show_budget(optimizer)
    if advisor.is_inert:
        err.print(f"Nothing that can be set is likely to affect {target}.")
    if not requests:
        if any(optimizer.sets):
            err.print("No experiment fits the budget.")
    elif output:
        advice = f"\nEnter the results in {output}, then optimise again after:"
        hint(advice, "tell", record or path, output)
    elif record and as_format == given.Format.table:
        hint("\nFor a form to enter the results in:", "status", record, "--output", "plan.csv")
    elif as_format == given.Format.table:
        hint("\nFor a form to enter the results in, add --output plan.csv")


def _continued(
    record: Path, target: str, maximize: bool, max_size: int | None, constraints: list[str] | None
) -> Optimizer:
    from mfcd.cbo import Optimizer
    from mfcd.journal import journal_of

    optimizer = open_file(record)
    if not isinstance(optimizer, Optimizer):
        raise InputError(f"--record needs a file of its own, and {record} is a study")
    journal = journal_of(optimizer)
    problem, size = (
        journal.terms.problem,
        journal.sync().settings.get("choice", [None, max_size])[1],
    )
    if (problem.target, problem.maximize) != (target, maximize) or max_size not in (None, size):
        flags = f"--target {problem.target} --{'maximize' if problem.maximize else 'minimize'}"
        flags += "" if size is None else f" --max-size {size}"
        raise InputError(f"{record} records `{flags}`; for another aim, choose another file")
    if not set(constraints or ()) <= set(problem.constraints):
        raise InputError(f"{record} has other constraints; change them with `mfcd amend`")
    return optimizer


def _study_form(requests: list[Request], terms: OptimizerTerms, study: Study) -> pd.DataFrame:
    """The study's own form. Its rows have no id, so they are told as extra data."""
    import pandas as pd

    from mfcd.journal import journal_of
    from mfcd.journal.views import form, plan_table

    own = journal_of(study).terms
    layout, rows = own.layout, []
    for request in requests:
        setting = terms.problem.shown(terms.setting(request.variables, request.values))
        labels = {
            "intervention": ";".join(setting),
            "fidelity": layout.fidelities[-1].name,
            "cost": request.cost,
        }
        rows.append(setting | {layout.columns[role]: cell for role, cell in labels.items()})
    return form(pd.DataFrame(rows, columns=plan_table([], own).columns), own)


def show_best(optimizer: Optimizer) -> None:
    import math

    from mfcd.journal import journal_of

    best, problem = optimizer.result, journal_of(optimizer).terms.problem
    if not math.isnan(best.value):
        extreme = "Highest" if problem.maximize else "Lowest"
        mean = "geometric mean" if best.target in problem.logged else "mean"
        estimate = f"{number(best.value)} ± {best.std:.2g}"
        out.print(f"{extreme} {mean} of {best.target} so far: {estimate}", style="bold")
        out.print(f"with {_describe(best.intervention) or 'nothing set'}")
    if labels := problem.labels.get(best.target):
        codes = {label: code for code, label in enumerate(labels) if label}
        out.print(f"{best.target} is scored as {_describe(codes)}")


def _show_plan(optimizer: Optimizer, requests: list[Request], terms: OptimizerTerms) -> None:
    import pandas as pd

    ranked = sorted(optimizer.sets.items(), key=lambda item: -item[1])
    sets = [(", ".join(sorted(names)) or "(nothing)", p) for names, p in ranked[:_SETS_SHOWN]]
    title = f"{count(len(ranked), 'set')} that could be best"
    if len(ranked) > _SETS_SHOWN:
        title += f"; the first {_SETS_SHOWN}"
    show(pd.DataFrame(sets, columns=["set", "weight"]), title, {"weight": ".2f"})
    if requests:
        rows = [
            {
                **({"id": each.id} if optimizer.path else {}),
                "set": _describe(terms.problem.shown(terms.setting(each.variables, each.values))),
                "cost": each.cost,
                "predicted": each.notes["predicted"],
                "±": each.notes["predicted_std"],
            }
            for each in requests
        ]
        title = f"{count(len(rows), 'experiment')} to run on the real system"
        show(pd.DataFrame(rows), title, {"±": ".2g"})


def _describe(setting: Mapping[str, float | str]) -> str:
    return ", ".join(f"{name} = {number(value)}" for name, value in setting.items())
