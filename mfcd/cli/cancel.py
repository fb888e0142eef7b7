from typing import Annotated

import typer

from mfcd.cli import parameters as given
from mfcd.cli.experiments import open_file, show_budget, show_outcomes
from mfcd.cli.output import count, out
from mfcd.core.errors import InputError


def cancel(
    path: given.AnyFile,
    ids: Annotated[
        list[int] | None, typer.Argument(metavar="[ID]...", help="Ids of pending experiments.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every pending experiment.")] = False,
    failed: Annotated[
        bool, typer.Option("--failed", help="They were run and failed, so charge their cost.")
    ] = False,
) -> None:
    """Withdraw pending experiments, and free their cost."""
    from mfcd.journal import journal_of

    study = open_file(path)
    pending = [request.id for request in journal_of(study).sync().pending]
    if bool(ids) == everything:
        listed = ", ".join(map(str, pending)) or "none"
        raise InputError(f"give either the ids to cancel or --all (pending: {listed})")
    closed = study.cancel(ids or pending, failed=failed)
    if not len(closed):
        out.print("No experiment is pending.")
        return
    verb = "Recorded the failure of" if failed else "Cancelled"
    show_outcomes(closed, f"{verb} {count(len(closed), 'experiment')}")
    show_budget(study)
