"""Parameters that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


class Format(StrEnum):
    table = "table"
    csv = "csv"


StudyFile = Annotated[Path, Argument(metavar="STUDY", help="The study file.")]
AsFormat = Annotated[Format, Option("--format", help="How to print the result.")]
Config = Annotated[Path | None, Option(metavar="FILE.toml", help="Fidelities and other options.")]
Batch = Annotated[
    str | None, Option(metavar="COLUMN", help="A label column; each batch gets its own offsets.")
]
Log = Annotated[bool, Option("--log", help="Model the logarithms of the variables.")]
Variables = Annotated[
    str | None, Option(metavar="A,B,...", help="The columns to use as variables, if not all.")
]
Ignore = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="A column to leave out. Can be repeated.")
]
Method = Annotated[str | None, Option(metavar="NAME", help="collapsed (the default) or licence.")]
Seed = Annotated[int | None, Option(metavar="N", help="The same seed gives the same result.")]


def gather(config: Path | None, variables: str | None, log: bool, **flags: Any) -> dict[str, Any]:
    """The options in the configuration file, overridden by those on the command line."""
    from mfcd.options import read_config

    flags |= {"variables": variables and variables.split(","), "log": log or None}
    return read_config(config) | {key: value for key, value in flags.items() if value is not None}
