"""The flags of `init` and `amend` that say what can be run, and the options that they stand for."""

from typing import Annotated, Any

from typer import Option

from mfcd.core.errors import InputError

Budget = Annotated[float | None, Option(metavar="COST", help="The most to spend in all.")]
Samples = Annotated[int | None, Option(metavar="N", help="The samples of one experiment.")]
Strategy = Annotated[str | None, Option(metavar="NAME", help="How to choose experiments.")]
Bounds = Annotated[
    list[str] | None,
    Option(metavar="A=LOW,HIGH", help="A can be set within this range. Can be repeated."),
]
Fixed = Annotated[list[str] | None, Option(metavar="A", help="A cannot be set. Can be repeated.")]


def with_study_flags(
    options: dict[str, Any], bounds: Bounds, fixed: Fixed, **single: object
) -> dict[str, Any]:
    """A flag that can be repeated adds to the options; others win."""
    options = options | {name: each for name, each in single.items() if each is not None}
    if bounds:
        options["bounds"] = (options.get("bounds") or {}) | dict(map(_range, bounds))
    if fixed:
        options["fixed"] = [*options.get("fixed", ()), *fixed]
    return options


def _range(given: str) -> tuple[str, tuple[float, float]]:
    name, _, ends = given.rpartition("=")
    try:
        low, high = map(float, ends.split(","))
    except ValueError:
        name = ""
    if not name:
        raise InputError(f"--bounds takes VARIABLE=LOW,HIGH, not {given!r}")
    return name, (low, high)
