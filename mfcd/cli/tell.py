from pathlib import Path
from typing import Annotated

import typer

from mfcd.cli import parameters as given
from mfcd.cli.experiments import open_file, show_budget, show_outcomes
from mfcd.cli.output import count, hint, out
from mfcd.core.imports import is_import_path, is_reference


def tell(
    path: given.AnyFile,
    results: Annotated[
        Path, typer.Argument(metavar="RESULTS", help="A filled-in plan, or any table of new data.")
    ],
    correct: Annotated[
        bool, typer.Option("--correct", help="Replace what was told earlier under the same ids.")
    ] = False,
) -> None:
    """Record results: all of them, or on any error none."""
    from mfcd.study import Study

    study = open_file(path)
    changed = study.tell(results, correct=correct)
    if not len(changed):
        out.print("Nothing new: the study is unchanged.")
        return
    show_outcomes(changed, f"Recorded {count(int(changed['rows'].sum()), 'row')}")
    show_budget(study)
    method = study.options["method"] if isinstance(study, Study) else ""
    hint("\nTo see what was learned:", "status", path, *_method_flag(method))


def _method_flag(method: str) -> list[str]:
    """A new fit needs the user's own function again."""
    if not is_reference(method):
        return []
    importable = is_import_path(name := method[1:-1]) and not name.startswith("__main__:")
    return ["--method", name if importable else "MODULE:FUNCTION"]
