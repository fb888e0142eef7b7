from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mfcd.cli import parameters as given
from mfcd.cli.effects import is_study
from mfcd.cli.fit_flags import with_fit_flags
from mfcd.cli.output import count, hint, out, show, working

if TYPE_CHECKING:
    from mfcd.validation import Validation

_SHOWN = 5  # conditions


@with_fit_flags
def validate(
    source: Annotated[
        Path, typer.Argument(metavar="STUDY|DATA", help="A study file, or a table to fit.")
    ],
    options: dict[str, Any],
    folds: Annotated[
        int, typer.Option(metavar="N", help="The most sets of conditions; each takes a fit.")
    ] = 5,
    level: Annotated[float, typer.Option(metavar="P", help="The intervals' probability.")] = 0.9,
    everything: Annotated[bool, typer.Option("--all", help="List every condition.")] = False,
    as_format: given.AsFormat = given.Format.table,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="PLOT",
            help="A .png, .svg or .pdf file. By default, NAME-validation.png in this folder.",
        ),
    ] = None,
) -> None:
    """Check the model by predicting conditions that it has not seen."""
    import mfcd
    from mfcd import validation
    from mfcd.options import FitOptions
    from mfcd.tables import as_csv
    from mfcd.tables.writing import check_figure_path, write_figure

    output = check_figure_path(output or Path(f"{source.stem}-validation.png"))
    with working("Refitting without each set of conditions"):
        if is_study(source):
            study = mfcd.load(source, method=options.pop("method", None))
            result = validation.validate(study, folds, level, **options)
        else:  # one configuration file serves `fit` and `init`
            options = {key: each for key, each in options.items() if key in FitOptions.model_fields}
            result = validation.validate(source, folds, level, **options)
    if as_format == given.Format.csv:
        print(as_csv(result.summary.reset_index()), end="")
    else:
        _show(result, everything)
    write_figure(validation.plot_validation(result), output)
    hint(f"Wrote {output}")


def _show(result: "Validation", everything: bool) -> None:
    errors, folds = result.by_condition, result.predictions["fold"].nunique()
    title = f"{count(len(errors), 'condition')} held out, in {count(folds, 'fold')}"
    show(result.summary.reset_index(), title, {"error": ".3f", "coverage": ".1%", "width": ".2f"})
    cut = not everything and len(errors) > _SHOWN
    title = "Error by condition" + cut * f" (the model's worst {_SHOWN})"
    shown = errors.head(_SHOWN) if cut else errors
    show(shown.reset_index(), title, dict.fromkeys(errors.columns, ".2f"))
    error = result.summary["error"]
    out.print(
        f"\nThe model's error is {error['model'] / error['no change']:.2f} times that of no "
        f"change, and {error['model'] / error['ridge']:.2f} times that of ridge regression."
    )
    hint(
        "Errors and widths are in each variable's standard deviations. Coverage is the share of "
        f"readings inside their {100 * result.level:g}% interval."
    )
