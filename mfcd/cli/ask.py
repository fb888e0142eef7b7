from typing import Annotated

import typer

from mfcd.cli import parameters as given
from mfcd.cli.experiments import open_file, print_form, show_budget, show_plan
from mfcd.cli.output import count, err, hint, number, working


def ask(
    path: given.AnyFile,
    budget: given.PlanBudget = None,
    n: given.PlanLength = None,
    output: given.PlanForm = None,
    as_format: given.AsFormat = given.Format.table,
    backend: Annotated[
        str, typer.Option(metavar="NAME", help="auto, cuda, cpu or torch.")
    ] = "auto",
    method: given.OwnMethod = None,
) -> None:
    """Plan the next experiments, and reserve their cost."""
    from mfcd.journal import journal_of
    from mfcd.study.study import Study, space_of

    study = open_file(path, method)
    with working("Planning"):
        options = {"backend": backend} if isinstance(study, Study) else {}
        plan = study.ask(budget, n, output=output, **options)

    if as_format == given.Format.csv:
        print_form(plan, study)
    elif len(plan):
        columns = journal_of(study).terms.columns
        cost, length = number(plan[columns["cost"]].sum()), plan[columns["id"]].nunique()
        show_plan(plan, study, f"{count(length, 'experiment')} to run, at a cost of {cost}")
        show_budget(study)
    if not len(plan):
        cheapest = ""
        if isinstance(study, Study) and (prices := space_of(study).cost).size:
            cheapest = f"; the cheapest costs {number(prices.min())}"
        err.print(f"No experiment worth running fits the budget{cheapest}.")
        if study.budget is not None and as_format == given.Format.table:
            show_budget(study)
    elif output:
        hint(f"\nEnter the results in {output}, then:", "tell", path, output)
    elif as_format == given.Format.table:
        hint("\nFor a form to enter the results in:", "status", path, "--output", "plan.csv")
