"""The flags that `fit` and `init` share, and the options that they stand for."""

import csv
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from mfcd.core.errors import InputError

Flag = str | None
Repeated = list[str] | None


def many(metavar: str, meaning: str) -> Any:
    return Option(metavar=metavar, help=f"{meaning} Can be repeated.")


def gather(
    config: Annotated[
        Path | None, Option(metavar="FILE.toml", help="Fidelities and all other options.")
    ] = None,
    batch: Annotated[
        Flag, Option(metavar="COLUMN", help="A label column; each batch gets its own offsets.")
    ] = None,
    kinds: Annotated[
        Repeated,
        Option(
            "--kinds",
            "--kind",
            metavar="A=KIND",
            help="A is continuous, binary, ordinal, categorical or count. Can be repeated; "
            "KIND alone is for every variable.",
        ),
    ] = None,
    treatments: Annotated[
        Repeated,
        Option(
            "--treatments",
            "--treatment",
            metavar="A,B,...",
            help="Columns that the experimenter controls, such as drugs. Can be repeated.",
        ),
    ] = None,
    log: Annotated[bool, Option("--log", help="Model the logarithms of the variables.")] = False,
    variables: Annotated[
        Flag, Option(metavar="A,B,...", help="The columns to use as variables, if not all.")
    ] = None,
    ignore: Annotated[Repeated, many("COLUMN", "A column to leave out.")] = None,
    missing: Annotated[Repeated, many("CODE", "A code for not measured, such as -999.")] = None,
    transpose: Annotated[
        bool | None,
        Option("--transpose/--no-transpose", help="Whether the table has a row for each variable."),
    ] = None,
    control: Annotated[Repeated, many("LABEL", "A label that means no intervention.")] = None,
    soft: Annotated[Repeated, many("A", "Interventions on A leave it its causes.")] = None,
    require: Annotated[Repeated, many("A,B", "A causes B directly.")] = None,
    forbid: Annotated[Repeated, many("A,B", "A does not cause B directly.")] = None,
    edge_prior: Annotated[Repeated, many("A,B,P", "A causes B with prior probability P.")] = None,
    tier: Annotated[Repeated, many("A,B,...", "No edge leads to an earlier tier.")] = None,
    method: Annotated[
        Flag,
        Option(metavar="NAME", help="collapsed (the default), licence, or your MODULE:FUNCTION."),
    ] = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="The same seed gives the same result.")
    ] = None,
) -> dict[str, Any]:
    """The configuration file's options. A flag that can be repeated adds to them; others win."""
    from mfcd.options import read_config

    names = variables and split_names(variables)
    single = dict(batch=batch, log=log or None, variables=names, method=method, seed=seed)
    single["transpose"] = transpose
    options = read_config(config)
    options |= {key: each for key, each in single.items() if each is not None}
    if kinds:
        options["kinds"] = _kinds(kinds, options.get("kinds"))
    additions: dict[str, list[Any] | None] = {
        "treatments": [name for each in treatments or () for name in split_names(each)],
        "ignore": ignore,
        "missing": missing,
        "controls": control,
        "soft": None if options.get("soft") is True else soft,
        "required": [_edge("--require", each) for each in require or ()],
        "forbidden": [_edge("--forbid", each) for each in forbid or ()],
        "edge_priors": list(map(_edge_prior, edge_prior or ())),
        "tiers": list(map(split_names, tier or ())),
    }
    for key, more in additions.items():
        if more:
            before = [] if options.get(key, False) is False else options[key]
            options[key] = [*(before if isinstance(before, list) else [before]), *more]
    return options


def with_flags(
    gatherer: Callable[..., dict[str, Any]],
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the flags of `gatherer`, whose result is then its parameter `options`.

    A gatherer that has such a parameter itself adds to what another one has gathered.
    """
    shared = inspect.signature(gatherer).parameters

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        own = [p for p in inspect.signature(command).parameters.values() if p.name != "options"]

        @functools.wraps(command)
        def run(**given: Any) -> None:
            options = gatherer(**{name: given.pop(name) for name in shared})
            command(options=options, **given)

        parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *shared.values())]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


with_fit_flags = with_flags(gather)


def split_names(names: str) -> list[str]:
    """A name that has a comma stands in double quotes, as in a CSV file."""
    return next(csv.reader(names.splitlines(), skipinitialspace=True), [])


def _kinds(flags: list[str], configured: object) -> object:
    entries = [entry for flag in flags for entry in split_names(flag)]
    if len(entries) == 1 and "=" not in entries[0]:
        return entries[0]
    if isinstance(configured, str):
        raise InputError(f"--kinds names variables, but the file declares them all {configured}")
    kinds = dict(configured) if isinstance(configured, dict) else {}
    for entry in entries:
        name, _, kind = entry.rpartition("=")
        if not name:
            raise InputError(f"--kinds takes VARIABLE=KIND, or one KIND for all, not {entry!r}")
        kinds[name] = kind.strip()
    return kinds


def _edge(flag: str, given: str) -> list[str]:
    if len(names := split_names(given)) != 2:
        raise InputError(f"{flag} takes CAUSE,EFFECT, not {given!r}")
    return names


def _edge_prior(given: str) -> tuple[str, str, float]:
    try:
        cause, effect, probability = split_names(given)
        return cause, effect, float(probability)
    except ValueError:
        raise InputError(f"--edge-prior takes CAUSE,EFFECT,PROBABILITY, not {given!r}") from None
