"""The options of `fit` and `Study`. Python keywords and TOML keys are the same options."""

import tomllib
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    StrictBool,
    StrictStr,
    ValidationError,
    field_validator,
    model_validator,
)

from mfcd.core.errors import InputError, position, unknown
from mfcd.core.fidelity import DEFAULT_FIDELITIES, LARGEST_COST, Fidelity
from mfcd.core.imports import imported, is_import_path, reference, refuse_dotted
from mfcd.core.kinds import KINDS, Kind

LABELS = ("id", "intervention", "value", "fidelity", "cost", "information", "settles", "status")

OwnMethod = Callable[..., Any]  # the table so far → graphs (G, d, d), or Particles

# In TOML, a key that follows a table belongs to it.
_MISPLACED = "; put general options above the first [table]"


def _plain(value: object) -> object:
    return value.item() if isinstance(value, np.generic) else value


def _truth_as_number(value: object) -> object:
    return float(value) if isinstance(value, bool | np.bool_) else value


def _as_in_tables(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip()


def _summable(amount: float) -> float:
    if amount > LARGEST_COST:
        raise InputError(f"{amount:g} is above the limit of {LARGEST_COST:g}; use a larger unit")
    return amount


def _as_json(about: object) -> object:
    """Lists for tuples, and names as in tables. The laboratory checks it against the variables."""
    if isinstance(about, Mapping):
        return {str(key): _as_json(value) for key, value in about.items()}
    if isinstance(about, Iterable) and not isinstance(about, str):
        return list(map(_as_json, about))
    return _as_in_tables(str(about))


Name = Annotated[str, BeforeValidator(_plain), AfterValidator(_as_in_tables)]
# Strict, so that `cost = true` and `cost = "1,5"` are errors.
Number = Annotated[float, Field(strict=True), BeforeValidator(_plain)]
Positive = Annotated[Number, Field(gt=0), AfterValidator(_summable)]
Share = Annotated[Number, Field(gt=0, lt=1)]
Whole = Annotated[int, BeforeValidator(_plain)]
StrictWhole = Annotated[int, Field(strict=True), BeforeValidator(_plain)]  # so not true or false
Label = Annotated[StrictStr, BeforeValidator(_plain), AfterValidator(_as_in_tables)]
Dose = Annotated[Number | Label, BeforeValidator(_truth_as_number)]


class _Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, from_attributes=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        for key in given:
            if key not in cls.model_fields:
                if cls is _FidelityOptions and key in StudyOptions.model_fields:
                    raise InputError(f"{key!r} is not an option of a fidelity{_MISPLACED}")
                raise unknown("option", key, cls.model_fields)
        return {key: value for key, value in given.items() if value is not None}

    @classmethod
    def check(cls, given: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise InputError(_explain(error)) from None


class _FidelityOptions(_Section):
    name: Name
    cost: Number = 1.0
    noise_std: Number | dict[Name, Number] | None = None
    measures: list[Name] | None = None


class FitOptions(_Section):
    """How to read a table, and what to assume about the graph."""

    refuses_codes: ClassVar[bool] = True  # or only warns of a value that looks like "not measured"

    fidelities: Annotated[list[_FidelityOptions], Field(min_length=1)] | None = None
    variables: list[Name] | None = None
    ignore: list[Name] = []
    batch: Name | None = None
    kinds: Kind | dict[Name, Kind | list[Name]] = {}  # a list: an ordinal's labels, lowest first
    treatments: list[Name] = []
    log: bool | list[Name] = False
    soft: bool | list[Name] = False
    controls: list[Name] = []
    missing: list[Number | Label] = []  # more ways of writing "not measured"
    transpose: bool | None = None  # of the first table. False also says so of one that looks it
    columns: dict[str, Name] = {}
    required: list[tuple[Name, Name]] = []
    forbidden: list[tuple[Name, Name]] = []
    tiers: list[list[Name]] = []
    edge_priors: list[tuple[Name, Name, Number]] = []
    method: str = "collapsed"  # or a reference to the user's function, which is not stored
    method_options: dict[str, JsonValue] = {}
    seed: Annotated[Whole, Field(ge=0, lt=2**63)] = 0

    @field_validator("edge_priors", mode="before")
    @classmethod
    def _triples(cls, given: Any) -> Any:
        """TOML cannot key a table by pairs, so {(cause, effect): p} is kept as triples."""
        if isinstance(given, Mapping):
            return [(*edge, p) if isinstance(edge, tuple) else edge for edge, p in given.items()]
        return given

    @field_validator("kinds", mode="before")
    @classmethod
    def _known_kinds(cls, given: Any) -> Any:
        if isinstance(given, str):
            return KINDS[position("kind", given, KINDS)]
        if not hasattr(given, "items"):  # a Series will do, such as `posterior.kinds`
            raise InputError(
                f"should be a kind, or map variables to their kinds, not {given!r:.80}"
            )
        for name, kind in given.items():
            if not isinstance(kind, list | tuple):
                position(f"kind of {name!r}:", kind, KINDS)
            elif not 2 <= len({str(label).strip() for label in kind} - {""}) == len(kind):
                raise InputError(f"{name!r} needs two or more different labels, not {kind!r:.80}")
            elif not any(isinstance(label, str) for label in kind):
                raise InputError(f"numbers need no list of their order; declare {name!r} ordinal")
        return dict(given.items())

    @field_validator("treatments", mode="before")
    @classmethod
    def _one_or_many(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given

    @field_validator("missing", mode="before")
    @classmethod
    def _codes(cls, given: Any) -> Any:
        """JSON cannot hold an infinity, so that is kept as text."""
        if isinstance(given, Mapping):
            return given
        many = isinstance(given, Iterable) and not isinstance(given, str)
        codes = map(_plain, given if many else [given])
        return [str(c) if isinstance(c, float) and not np.isfinite(c) else c for c in codes]

    @field_validator("method", mode="before")
    @classmethod
    def _named(cls, given: Any) -> Any:
        if not (isinstance(given, str) or callable(given)):
            raise InputError(f"should be a name, an import path or a function, not {given!r:.80}")
        return reference(given) if callable(given) or is_import_path(given) else given

    @field_validator("method_options")
    @classmethod
    def _only_the_methods(cls, given: dict[str, JsonValue]) -> dict[str, JsonValue]:
        for name in given.keys() & {"data", "knowledge", "method", "seed", "warm"}:
            raise InputError(f"{name!r} is not among a method's own options")
        return given

    @field_validator("columns")
    @classmethod
    def _known_labels(cls, given: dict[str, str]) -> dict[str, str]:
        for label in given:
            if label not in LABELS:
                raise unknown("label column", label, LABELS)
        return given

    def always_soft(self) -> bool | list[str]:
        """The variables that keep their causes under any intervention."""
        return self.soft

    def instruments(self) -> tuple[Fidelity, ...]:
        """The fidelities, lowest first."""
        if self.fidelities is None:
            return DEFAULT_FIDELITIES
        names = [each.name.casefold() for each in self.fidelities]
        for each, name in zip(self.fidelities, names, strict=True):
            if names.count(name) > 1:
                raise InputError(f"fidelities: the name {each.name!r} is used twice")
        return tuple(Fidelity(**dict(each)) for each in self.fidelities)


Options = TypeVar("Options", bound=FitOptions)


class StudyOptions(FitOptions):
    """Also which experiments can be run, what they cost and how to choose among them."""

    bounds: dict[Name, tuple[Number, Number]] | None = None
    doses: dict[Name, Annotated[list[Dose], Field(min_length=1)]] = {}
    fixed: list[Name] = []
    costs: dict[Name, Positive | dict[Name, Positive]] = {}
    samples: Annotated[Whole, Field(ge=1, le=100_000)] = 1
    budget: Positive | None = None
    strategy: str = "information-per-cost"  # empty for the user's own object, which is not stored
    about: Annotated[Any, BeforeValidator(_as_json)] = "graph"
    max_targets: Annotated[StrictWhole, Field(ge=1)] = 1
    extra_target_cost: Annotated[Number, Field(ge=0, le=1000)] = 0.0
    knockouts: bool | list[Name] = False
    # The share that is removed, where it is known.
    knockdowns: StrictBool | Share | list[Name] | dict[Name, Share | Literal["unknown"]] = False
    untreated: StrictBool | Annotated[StrictWhole, Field(ge=0, le=1000)] | None = None

    @field_validator("knockdowns", mode="wrap")
    @classmethod
    def _strengths(cls, given: Any, check: Callable[[Any], Any]) -> Any:
        try:
            return check(given)
        except ValidationError:
            raise InputError(
                "should be true, a list of variables, the share that is removed (above 0 and below "
                f"1), or that share or 'unknown' for each variable, not {given!r:.80}"
            ) from None

    def always_soft(self) -> bool | list[str]:
        named = self.knockdowns if isinstance(self.knockdowns, list | dict) else ()
        everything = self.soft is True or (bool(self.knockdowns) and not named)
        return everything or [*(self.soft or ()), *named]  # type: ignore[misc]


def own_method(method: object, folder: Path = Path()) -> OwnMethod | None:
    """The function that the caller's `method` is or names. Never for what a stored study holds."""
    refuse_dotted("method", method)
    if not is_import_path(method):
        return method if callable(method) else None
    if not callable(function := imported("method", str(method), folder)):
        raise InputError(f"method: {method!r} should be a function, not {function!r:.80}")
    return function


def read_config(path: str | PathLike[str] | None) -> dict[str, Any]:
    """The options in a TOML file, checked, as keyword arguments of `Study`."""
    if path is None:
        return {}
    given = read_toml(path)
    try:
        StudyOptions.check(given).instruments()
        if function := own_method(given.get("method"), Path(path).parent):
            given["method"] = function
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return given


def read_toml(path: str | PathLike[str]) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: {error}") from None


def _explain(error: ValidationError) -> str:
    """One sentence on the first option at fault."""
    problems = error.errors()
    option = problems[0]["loc"][:1]
    # A value that fits no member of a union fails once per member; the deepest came closest.
    problem = max((p for p in problems if p["loc"][:1] == option), key=lambda p: len(p["loc"]))
    steps = [
        f"entry {step + 1}" if isinstance(step, int) else step
        for step in problem["loc"]
        if not str(step).startswith(("function-", "list[", "dict[", "bool"))  # union members
    ]
    where = ", ".join(steps)
    if problem["type"] == "value_error":
        cause = problem["ctx"]["error"]
        return f"{where}: {cause}" if where else str(cause)
    if problem["type"] == "missing":
        return f"{where} is missing"
    expected = problem["msg"].removeprefix("Input ").replace("tuple", "list")
    if option == ("untreated",):
        where, expected = "untreated", "should be true, false or a number of controls up to 1,000"
    elif problem["type"].startswith("bool") and where != "transpose":
        expected = "should be true, false or a list of variables"
    misplaced = any(step in StudyOptions.model_fields for step in steps[1:])
    advice = _MISPLACED if misplaced else ""
    return f"{where}: {expected[0].lower()}{expected[1:]}, not {problem['input']!r:.80}{advice}"
