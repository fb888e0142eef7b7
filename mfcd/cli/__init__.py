"""The command line. Each command is the function of its name in the module of its name.

Commands import the library inside their bodies, so that `mfcd --help` answers at once.
"""

import io
import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module
from typing import Annotated

import typer

import mfcd
from mfcd.cli.output import err, show_error, show_warning
from mfcd.core.errors import InputError, MfcdWarning

COMMANDS = [
    "demo",
    "fit",
    "effects",
    "validate",
    "init",
    "forecast",
    "ask",
    "tell",
    "status",
    "cancel",
    "amend",
    "report",
    "export",
    "optimize",
    "simulate",
    "sweep",
    "info",
]

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for _name in COMMANDS:
    app.command()(getattr(import_module(f"mfcd.cli.{_name}"), _name))


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"mfcd {mfcd.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    profile: Annotated[bool, typer.Option("--profile", help="Report the time by stage.")] = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Find out what causes what, with the experiments that tell most for their cost."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command and exit: 0 if it worked, 2 on bad input, 1 if the system failed it."""
    given = list(sys.argv[1:] if arguments is None else arguments)
    # --profile may stand before or after the command.
    rest = [each for each in given if each != "--profile"]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # also in a Windows pipe
    timings = None
    try:
        with (
            warnings.catch_warnings(),
            mfcd.profile() if rest != given else nullcontext() as timings,
        ):
            warnings.simplefilter("default", MfcdWarning)
            warnings.showwarning = show_warning
            app(rest, prog_name="mfcd")
    except (InputError, OSError) as error:
        show_error(error)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        if timings is not None:
            err.print(str(timings))
