from typing import Annotated, Any

import typer

from mfcd.cli import parameters as given
from mfcd.cli import study_flags as flags
from mfcd.cli.experiments import open_file, show_amendments, show_budget
from mfcd.cli.fit_flags import with_fit_flags
from mfcd.cli.output import out, working

_CONSTRAINT = "Of an optimisation, such as 'A + B <= 1'. Can be repeated."
_RESET = "Put an option back to its default, before any flag adds to it. Can be repeated."


@with_fit_flags
def amend(
    context: typer.Context,
    path: given.AnyFile,
    options: dict[str, Any],
    budget: flags.Budget = None,
    samples: flags.Samples = None,
    bounds: flags.Bounds = None,
    fixed: flags.Fixed = None,
    strategy: flags.Strategy = None,
    constraint: Annotated[list[str] | None, typer.Option(metavar="TEXT", help=_CONSTRAINT)] = None,
    reset: Annotated[list[str] | None, typer.Option(metavar="OPTION", help=_RESET)] = None,
) -> None:
    """Change options, and keep the data, the spending and the pending experiments.

    A key of the --config file replaces that option. A flag that can be repeated adds to it.
    """
    from mfcd.cbo import Optimizer
    from mfcd.options import read_config

    client = open_file(path)
    options = flags.with_study_flags(
        options, bounds, fixed, budget=budget, samples=samples, strategy=strategy
    )
    if constraint:
        options["constraints"] = constraint
    if isinstance(client, Optimizer) and "bounds" in options:
        options["domains"] = options.pop("bounds")
    replaced = {*read_config(context.params["config"]), *(reset or ())}
    for name in options.keys() - replaced:
        options[name] = _added(client.options.get(name), options[name])
    with working("Amending"):
        changes = client.amend(**dict.fromkeys(reset or ()) | options)
    if not len(changes):
        out.print(f"Nothing to change: {path} is as it was.")
        return
    show_amendments(changes, f"Amended {path}")
    show_budget(client)


def _added(now: object, more: object) -> object:
    if isinstance(now, dict) and isinstance(more, dict):
        return now | more
    if isinstance(now, list) and isinstance(more, list):
        return now + [
            each for each in more if (list(each) if isinstance(each, tuple) else each) not in now
        ]
    return more
