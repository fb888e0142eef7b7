"""Parameters that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


class Format(StrEnum):
    table = "table"
    csv = "csv"


StudyFile = Annotated[Path, Argument(metavar="STUDY", help="The study file.")]
AsFormat = Annotated[Format, Option("--format", help="How to print the result.")]
