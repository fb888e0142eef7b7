"""The flags of `init` and `amend` that say what can be run, and the options that they stand for."""

from typing import Annotated, Any

from typer import Option

from mfcd.cli.fit_flags import Flag, Repeated, many, split_names, with_flags
from mfcd.core.errors import InputError

_ABOUT = (
    "The question: graph, model, causes_of=Y, effects_of=X, effect=A,B, or edges=A,B, which can "
    "be repeated."
)
_KNOCKDOWN = "A can only be lowered: by this share, or by one to be learned."


def gather_study(
    options: dict[str, Any],
    budget: Annotated[
        float | None, Option(metavar="COST", help="The most to spend in all.")
    ] = None,
    samples: Annotated[
        int | None, Option(metavar="N", help="The samples of one experiment.")
    ] = None,
    bounds: Annotated[Repeated, many("A=LOW,HIGH", "A can be set within this range.")] = None,
    fixed: Annotated[Repeated, many("A", "A cannot be set.")] = None,
    knockouts: Annotated[
        bool | None, Option("--knockouts/--no-knockouts", help="Variables can only be set to 0.")
    ] = None,
    knockdown: Annotated[Repeated, many("A[=SHARE]", _KNOCKDOWN)] = None,
    untreated: Annotated[
        bool | None, Option("--untreated/--no-untreated", help="Plan untreated controls.")
    ] = None,
    max_targets: Annotated[
        int | None, Option(metavar="N", help="The most variables that one experiment sets.")
    ] = None,
    extra_target_cost: Annotated[
        float | None, Option(metavar="SHARE", help="What each further target adds of its cost.")
    ] = None,
    about: Annotated[Repeated, Option(metavar="QUESTION", help=_ABOUT)] = None,
    strategy: Annotated[Flag, Option(metavar="NAME", help="How to choose experiments.")] = None,
) -> dict[str, Any]:
    """A flag that can be repeated adds to the options; others win."""
    single: dict[str, object] = dict(
        budget=budget, samples=samples, knockouts=knockouts, untreated=untreated
    )
    single |= dict(max_targets=max_targets, extra_target_cost=extra_target_cost)
    single |= dict(about=about and _question(about), strategy=strategy)
    options = options | {name: each for name, each in single.items() if each not in (None, [])}
    if bounds:
        options["bounds"] = (options.get("bounds") or {}) | dict(map(_range, bounds))
    if fixed:
        options["fixed"] = [*options.get("fixed", ()), *fixed]
    if knockdown:
        options["knockdowns"] = by_variable(options.get("knockdowns")) | dict(
            map(_share, knockdown)
        )
    return options


with_study_flags = with_flags(gather_study)


def by_variable(knockdowns: object) -> dict[str, object]:
    """The option `knockdowns`, as far as it names variables."""
    if isinstance(knockdowns, list):
        return dict.fromkeys(knockdowns, "unknown")
    return knockdowns if isinstance(knockdowns, dict) else {}


def _range(given: str) -> tuple[str, tuple[float, float]]:
    name, _, ends = given.rpartition("=")
    try:
        low, high = map(float, ends.split(","))
    except ValueError:
        name = ""
    if not name:
        raise InputError(f"--bounds takes VARIABLE=LOW,HIGH, not {given!r}")
    return name, (low, high)


def _share(given: str) -> tuple[str, object]:
    name, _, share = given.rpartition("=")
    try:
        return (name, float(share)) if name else (given, "unknown")
    except ValueError:
        raise InputError(f"--knockdown takes VARIABLE or VARIABLE=SHARE, not {given!r}") from None


def _question(flags: list[str]) -> object:
    parts = [flag.partition("=") for flag in flags]
    form, has_subject, subject = parts[0]
    if all(each[0] == "edges" for each in parts):
        return {"edges": [split_names(each[2]) for each in parts]}
    if len(parts) > 1:
        raise InputError("--about takes one question; only edges=A,B can be repeated")
    return {form: split_names(subject) if form == "effect" else subject} if has_subject else form
