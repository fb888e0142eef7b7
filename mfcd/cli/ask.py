from typing import Annotated

import typer

from mfcd.cli import parameters as given
from mfcd.cli.experiments import check_form_path, show_budget, show_plan, to_form
from mfcd.cli.output import count, err, hint, number, working


def ask(
    path: given.StudyFile,
    budget: given.PlanBudget = None,
    n: given.PlanLength = None,
    output: given.PlanForm = None,
    as_format: given.AsFormat = given.Format.table,
    backend: Annotated[
        str, typer.Option(metavar="NAME", help="auto, cuda, cpu or torch.")
    ] = "auto",
) -> None:
    """Plan the next experiments, and reserve their cost."""
    import mfcd
    from mfcd.tables import as_csv, write_table

    study = mfcd.load(path)
    if output:
        check_form_path(output, study)
    with working("Fitting"):
        _ = study.posterior
    with working("Planning"), study._store.writing():  # no form, no reservation
        plan = study.ask(budget, n, backend=backend)
        if output:
            write_table(to_form(plan, study), output)

    if as_format == given.Format.csv:
        print(as_csv(to_form(plan, study)), end="")
    elif len(plan):
        cost = number(plan[study._layout.columns["cost"]].sum())
        show_plan(plan, study, f"{count(len(plan), 'experiment')} to run, at a cost of {cost}")
        show_budget(study)
    if not len(plan):
        prices = study._space.cost
        cheapest = f"; the cheapest costs {number(prices.min())}" if prices.size else ""
        err.print(f"No experiment worth running fits the budget{cheapest}.")
        if study.budget is not None and as_format == given.Format.table:
            show_budget(study)
    elif output:
        hint(f"\nEnter the results in {output}, then:", "tell", path, output)
    elif as_format == given.Format.table:
        hint("\nFor a form to enter the results in:", "status", path, "--output", "plan.csv")
