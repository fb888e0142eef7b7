from typing import Annotated, Any

import typer

from mfcd.cli import parameters as given
from mfcd.cli.experiments import open_file, show_amendments, show_budget
from mfcd.cli.fit_flags import with_fit_flags
from mfcd.cli.output import out, working
from mfcd.cli.study_flags import by_variable, with_study_flags

_CONSTRAINT = "Of an optimisation, such as 'A + B <= 1'. Can be repeated."
_RESET = "Put an option back to its default, before any flag adds to it. Can be repeated."


@with_fit_flags
@with_study_flags
def amend(
    context: typer.Context,
    path: given.AnyFile,
    options: dict[str, Any],
    constraint: Annotated[list[str] | None, typer.Option(metavar="TEXT", help=_CONSTRAINT)] = None,
    reset: Annotated[list[str] | None, typer.Option(metavar="OPTION", help=_RESET)] = None,
) -> None:
    """Change options, and keep the data, the spending and the pending experiments.

    A key of the --config file replaces that option. A flag that can be repeated adds to it.
    """
    from mfcd.cbo import Optimizer
    from mfcd.options import read_config

    client = open_file(path)
    if constraint:
        options["constraints"] = constraint
    if isinstance(client, Optimizer) and "bounds" in options:
        options["domains"] = options.pop("bounds")
    replaced = {*read_config(context.params["config"]), *(reset or ())}
    now = client.options
    now["knockdowns"] = by_variable(now.get("knockdowns"))
    for name in options.keys() - replaced - {"about"}:
        options[name] = _added(now.get(name), options[name])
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
