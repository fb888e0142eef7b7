"""The command line. Each command is the function of its name in the module of its name.

Commands import the library inside their bodies, so that `mfcd --help` answers at once.
"""

import io
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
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
    trace: Annotated[
        str | None,
        typer.Option("--trace", metavar="FILE.json", help="Write a time line as a Chrome trace."),
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Find out what causes what, with the experiments that tell most for their cost."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command and exit: 0 if it worked, 2 on bad input, 1 if the system failed it, and 130
    on Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # also in a Windows pipe
    try:
        with warnings.catch_warnings(), _profiled(arguments) as rest:
            warnings.simplefilter("default", MfcdWarning)
            warnings.showwarning = show_warning
            app(rest, prog_name="mfcd")
    except (InputError, OSError) as error:
        show_error(error)
        sys.exit(2 if isinstance(error, InputError) else 1)


@contextmanager
def _profiled(arguments: Sequence[str] | None) -> Iterator[list[str]]:
    """Gives the arguments without --profile and --trace, which may stand anywhere."""
    given = list(sys.argv[1:] if arguments is None else arguments)
    rest, trace, words = [], None, iter(given)
    for word in words:
        if word == "--trace" or word.startswith("--trace="):
            trace = next(words, "") if word == "--trace" else word.partition("=")[2]
        elif word != "--profile":
            rest.append(word)
    if rest == given:
        yield rest
        return
    from mfcd.profiling import profile, trace_path

    path = None if trace is None else trace_path(trace)
    try:
        with profile() as timings:
            yield rest
    finally:
        if "--profile" in given:
            err.print(str(timings))
        if path:
            timings.write_trace(path)
