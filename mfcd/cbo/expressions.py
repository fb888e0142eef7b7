"""Read a comparison such as "A + 2 * B <= 1". It is parsed as Python, and never run as Python."""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from mfcd.core.errors import InputError, position

Columns = Mapping[str, np.ndarray]  # each variable's values, for many settings at once
Errors = Mapping[str, float]  # the relative error of each variable's values
Term = Callable[[Columns], Any]
Probes = Callable[[Sequence[str]], Columns]  # of these variables, values to try for the unset ones
Test = Callable[[Columns, Errors], Any]

_LONGEST = 2000  # characters; with the limit below, far from the depth that Python can recurse to
_DEEPEST = 200  # operations within one another
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_OF_ONE = {"abs": np.abs, "exp": np.exp, "log": np.log, "sqrt": np.sqrt}
_OF_MANY = {"max": np.maximum, "min": np.minimum}
_RELATIONS = {
    ast.LtE: "<=",
    ast.Lt: "<",
    ast.GtE: ">=",
    ast.Gt: ">",
    ast.Eq: "==",
    ast.NotEq: "!=",
}
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|`([^`]+)`""")  # a label, or a name in backticks
ROUNDING = 1e-12  # the relative error that arithmetic in floats may leave


@dataclass(frozen=True)
class Comparison:
    """`left` and `right` in one of the relations <=, <, == and !=."""

    left: Term
    relation: str
    right: Term
    names: Sequence[str]

    def excess(self, columns: Columns) -> np.ndarray:
        """left − right, which is NaN where either is undefined."""
        with np.errstate(all="ignore"):
            return self.left(columns) - self.right(columns)

    def holds(self, columns: Columns, errors: Errors) -> np.ndarray:
        """<= and == allow for the values' errors. The others hold only beyond float rounding."""
        excess = self.excess(columns)
        if self.relation == "<=":
            return excess <= self._slack(columns, errors)
        if self.relation == "==":
            at_least = {name: max(errors[name], ROUNDING) for name in self.names}
            return np.abs(excess) <= self._slack(columns, at_least)
        slack = self._slack(columns, dict.fromkeys(self.names, ROUNDING))
        return (-excess if self.relation == "<" else np.abs(excess)) > slack

    def relaxed(self, unset: Columns) -> list[Comparison]:
        """What it asks of its other variables, if it is to hold at some of the values `unset`."""
        if not unset:
            return [self]
        names = [name for name in self.names if name not in unset]
        if not names or self.relation == "!=":
            return []

        def extreme(reduction: np.ufunc) -> Term:
            return lambda columns: reduction.reduce(
                self.excess({name: columns[name][..., None] for name in names} | dict(unset)), -1
            )

        zero = _constant(0)
        if self.relation != "==":
            return [Comparison(extreme(np.fmin), self.relation, zero, names)]
        return [
            Comparison(extreme(np.fmin), "<=", zero, names),
            Comparison(zero, "<=", extreme(np.fmax), names),
        ]

    def _slack(self, columns: Columns, errors: Errors) -> np.ndarray | float:
        """How far the errors could move the excess."""
        excess, total = self.excess(columns), 0.0
        for name in self.names:
            if errors[name]:
                moved = self.excess({**columns, name: columns[name] * (1 - errors[name])})
                with np.errstate(invalid="ignore"):
                    total = total + np.nan_to_num(np.abs(moved - excess), posinf=0)
        return total


@dataclass(frozen=True)
class Condition:
    """Comparisons joined by `and` or `or`."""

    names: frozenset[str]
    holds: Test
    required: list[Comparison]  # those that must each hold, as they stand under no `or`


def parse(
    text: str,
    variables: Collection[str],
    labels: Mapping[str, Sequence[str]] | None = None,
    probes: Probes = lambda names: {},
) -> Condition:
    """`labels` gives the text for each code of the variables that have them."""
    try:
        return _Parser(text, list(variables), labels or {}, probes).parse()
    except InputError as error:
        raise InputError(f"the constraint {text!r:.120}: {error}") from None


class _Parser:
    def __init__(
        self, text: str, variables: list[str], labels: Mapping[str, Sequence[str]], probes: Probes
    ):
        self._variables, self._labels, self._probes = variables, labels, probes
        self._names: list[str] = []  # in the order that they were met
        self._aliases: dict[str, str] = {}
        if len(text) > _LONGEST:
            raise InputError(f"it is longer than {_LONGEST} characters")
        self._source = _QUOTED.sub(self._alias, " ".join(text.splitlines())).strip()

    def parse(self) -> Condition:
        try:
            tree = ast.parse(self._source, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise InputError(
                "it is not a comparison such as 'A + 2 * B <= 1'; write == for equality, and "
                "backticks around a name such as `IL-6`"
            ) from None
        level: list[ast.AST] = [tree]
        for _ in range(_DEEPEST):
            level = [child for node in level for child in ast.iter_child_nodes(node)]
        if level:
            raise InputError(f"it is more than {_DEEPEST} operations deep")
        holds, required = self._condition(tree)
        return Condition(frozenset(self._names), holds, required)

    def _alias(self, match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        alias = f"_quoted_{len(self._aliases)}_"
        self._aliases[alias] = match[1]
        return f" {alias} "

    def _condition(self, node: ast.expr) -> tuple[Test, list[Comparison]]:
        if isinstance(node, ast.BoolOp):
            parts = [self._condition(each) for each in node.values]
            tests = [test for test, _ in parts]
            if isinstance(node.op, ast.Or):
                return _folded(operator.or_, tests), []
            return _folded(operator.and_, tests), [each for _, more in parts for each in more]
        if not isinstance(node, ast.Compare) or any(type(op) not in _RELATIONS for op in node.ops):
            raise InputError(f"it must compare two sides with {', '.join(_RELATIONS.values())}")
        sides = pairwise([node.left, *node.comparators])
        comparisons = [
            self._comparison(left, _RELATIONS[type(op)], right)
            for op, (left, right) in zip(node.ops, sides, strict=True)
        ]
        required = [part for c in comparisons for part in c.relaxed(self._probes(c.names))]
        return _folded(operator.and_, [lambda *_: True, *(c.holds for c in required)]), required

    def _comparison(self, left: ast.expr, relation: str, right: ast.expr) -> Comparison:
        for one, other in ((left, right), (right, left)):
            if isinstance(one, ast.Name) and isinstance(other, ast.Constant):
                name, label = self._name(one), other.value
                if name in self._labels and isinstance(label, str) and relation in ("==", "!="):
                    code = position(f"label of {name!r}:", label, self._labels[name])
                    return Comparison(operator.itemgetter(name), relation, _constant(code), [name])
        if relation.startswith(">"):
            left, relation, right = right, relation.replace(">", "<"), left
        start = len(self._names)
        terms = self._term(left), self._term(right)
        if not (names := sorted(set(self._names[start:]))):
            raise InputError("it compares no variable; put backticks around a name such as `17`")
        return Comparison(terms[0], relation, terms[1], names)

    def _term(self, node: ast.expr) -> Term:
        match node:
            case ast.Constant(value=int() | float() as number):
                return _constant(number)
            case ast.Name():
                if (name := self._name(node)) in self._labels:
                    raise InputError(f"{name!r} has labels, so compare it with one, by == or !=")
                return operator.itemgetter(name)
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return _applied(_OPERATORS[type(op)], self._term(operand))
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _folded(_OPERATORS[type(op)], [self._term(left), self._term(right)])
            case ast.Call(ast.Name(function), [argument], []) if function in _OF_ONE:
                return _applied(_OF_ONE[function], self._term(argument))
            case ast.Call(ast.Name(function), [_, _, *_] as arguments, []) if function in _OF_MANY:
                return _folded(_OF_MANY[function], [self._term(each) for each in arguments])
        written = ast.unparse(node)
        for alias, name in self._aliases.items():
            written = written.replace(alias, f"`{name}`")
        raise InputError(
            f"{written!r:.60} cannot be used; there are numbers, variables, + - * / **, "
            f"and {', '.join(_OF_ONE | _OF_MANY)}"
        )

    def _name(self, node: ast.Name) -> str:
        # From the source, since Python's parser changes some letters, such as µ, in `node.id`.
        written = ast.get_source_segment(self._source, node) or node.id
        name = self._aliases.get(written, written)
        position("variable with a domain", name, self._variables)
        self._names.append(name)
        return name


def _constant(number: float) -> Term:
    value = float(number) if abs(number) < 1e308 else math.inf
    if value == math.inf:
        raise InputError("its numbers must be finite")
    return lambda columns: np.float64(value)


def _applied(function: Callable[[Any], Any], term: Term) -> Term:
    return lambda columns: function(term(columns))


def _folded(function: Callable[[Any, Any], Any], parts: Sequence[Callable]) -> Callable:
    return lambda *given: reduce(function, [part(*given) for part in parts])
