"""Parameters that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


class Format(StrEnum):
    table = "table"
    csv = "csv"


StudyFile = Annotated[Path, Argument(metavar="STUDY", help="The study file.")]
AnyFile = Annotated[Path, Argument(metavar="STUDY", help="The file of a study or an optimisation.")]
AsFormat = Annotated[Format, Option("--format", help="How to print the result.")]
OwnMethod = Annotated[
    str | None,
    Option(metavar="MODULE:FUNCTION", help="The study's own posterior, for when it needs a fit."),
]
PlanBudget = Annotated[
    float | None, Option(metavar="COST", help="The most that this plan may cost.")
]
PlanLength = Annotated[
    int | None, Option("-n", "--n", metavar="N", help="The most experiments; 1 without a budget.")
]
PlanForm = Annotated[
    Path | None, Option("--output", "-o", metavar="PLAN", help="A form to fill in: .csv or .xlsx.")
]
