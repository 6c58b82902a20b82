"""The formula grammar. Text is parsed into data and never evaluated.

formula  = response "~" sum
response = name | "log(" name ")" | "Surv(" name "," name ["," name] ")"
sum      = product {"+" product}
product  = crossing {"*" crossing}
crossing = atom {":" atom}
atom     = "1" | "(" sum ")" | name | "log(" name ")" | "offset(" name | "log(" name ")" ")" | spline
spline   = ("ns" | "bs") "(" name ", knots=" list ", bounds=" list ")"
"""

import math
import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NoReturn

MAX_LENGTH = 20_000
MAX_DEPTH = 20
MAX_TERMS = 500
# Crossing terms that repeat adds none, but still takes time.
_MAX_CROSSINGS = 50 * MAX_TERMS

_TOKEN = re.compile(
    r"\s*(?:`(?P<quoted>[^`]+)`|(?P<number>-?(?>[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]++)?(?!\w))"
    r"|(?P<name>[^\W\d][\w.]*)|(?P<symbol>\w+|\S))"
)
_GRAMMAR = (
    "A formula may hold column names, +, :, *, log(), offset(), ns(), bs() and Surv(); put odd names in `backticks`."
)


class FormulaError(ValueError):
    pass


@dataclass(frozen=True)
class Variable:
    column: str
    transform: Literal["log", "ns", "bs"] | None = None
    knots: tuple[float, ...] = ()
    bounds: tuple[float, ...] = ()

    def __str__(self) -> str:
        return f"{self.transform}({self.column})" if self.transform else self.column

    @property
    def is_spline(self) -> bool:
        return self.transform in ("ns", "bs")


Term = tuple[Variable, ...]


@dataclass(frozen=True)
class Formula:
    response: Variable
    """The outcome; in `Surv()`, the event column."""
    stop: str | None
    start: str | None
    terms: tuple[Term, ...]
    offsets: tuple[Variable, ...]

    @property
    def variables(self) -> list[Variable]:
        return list(dict.fromkeys(variable for term in self.terms for variable in term))

    @property
    def covariates(self) -> list[str]:
        return list(dict.fromkeys(variable.column for variable in self.variables))

    @property
    def outcome_columns(self) -> list[str]:
        return [name for name in (self.start, self.stop, self.response.column) if name]


def term_name(term: Term) -> str:
    return ":".join(map(str, term))


@lru_cache(maxsize=64)
def parse_formula(text: str) -> Formula:
    if len(text) > MAX_LENGTH:
        raise FormulaError(f"the formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}.")
    formula = _Parser(text).formula()
    for name in formula.outcome_columns:
        if name in formula.covariates or formula.outcome_columns.count(name) > 1:
            raise FormulaError(f'column "{name}" is part of the outcome and is used again. Remove one use.')
    names = [str(variable) for variable in formula.variables]
    for name in names:
        if names.count(name) > 1:
            raise FormulaError(f"{name} is declared in two ways. Keep one.")
    return formula


class _Parser:
    def __init__(self, text: str) -> None:
        self.tokens = [
            (kind, found[kind], found.start(kind))
            for found in _TOKEN.finditer(text.rstrip())
            if (kind := found.lastgroup)
        ]
        self.tokens += [("end", "", len(text))] * 2
        self.position = 0
        self.offsets: list[Variable] = []
        self.crossings = 0

    def formula(self) -> Formula:
        start = stop = None
        if self.call("Surv"):
            first = self.name()
            self.expect(",")
            stop, event = first, self.name()
            if self.accept(","):
                start, stop, event = first, event, self.name()
            self.expect(")")
            response = Variable(event)
        else:
            response = self.plain_or_log()
        self.expect("~")
        terms = self.sum(0)
        if self.tokens[self.position][0] != "end":
            self.fail("+, : or *")
        return Formula(response, stop, start, tuple(sorted(terms, key=len)), tuple(dict.fromkeys(self.offsets)))

    def sum(self, depth: int) -> list[Term]:
        if depth > MAX_DEPTH:
            raise FormulaError(f"brackets nest more than {MAX_DEPTH} deep.")
        terms: dict[frozenset[Variable], Term] = {}
        while True:
            if depth == 0 and self.call("offset"):
                self.offsets.append(self.plain_or_log())
                self.expect(")")
            elif depth == 0 and self.tokens[self.position][:2] == ("number", "1"):
                self.position += 1
            else:
                for term in self.product(depth):
                    terms.setdefault(frozenset(term), term)
                _check_count(len(terms))
            if not self.accept("+"):
                return list(terms.values())

    def product(self, depth: int) -> list[Term]:
        terms = self.crossing(depth)
        while self.accept("*"):
            other = self.crossing(depth)
            terms = _distinct(terms + other + self.cross(terms, other))
        return terms

    def crossing(self, depth: int) -> list[Term]:
        terms = self.atom(depth)
        while self.accept(":"):
            terms = _distinct(self.cross(terms, self.atom(depth)))
        return terms

    def cross(self, left: list[Term], right: list[Term]) -> list[Term]:
        _check_count(len(left) * len(right))
        terms = [tuple(dict.fromkeys(one + other)) for one in left for other in right]
        self.crossings += sum(map(len, terms))
        if self.crossings > _MAX_CROSSINGS:
            raise FormulaError("the formula crosses too many columns. Use fewer interactions.")
        return terms

    def atom(self, depth: int) -> list[Term]:
        if self.accept("("):
            terms = self.sum(depth + 1)
            self.expect(")")
            return terms
        if self.call("ns"):
            return [(self.spline("ns"),)]
        if self.call("bs"):
            return [(self.spline("bs"),)]
        return [(self.plain_or_log(),)]

    def plain_or_log(self) -> Variable:
        if not self.call("log"):
            return Variable(self.name())
        variable = Variable(self.name(), "log")
        self.expect(")")
        return variable

    def spline(self, transform: Literal["ns", "bs"]) -> Variable:
        column = self.name()
        lists: dict[str, tuple[float, ...]] = {}
        while self.accept(","):
            key = self.name()
            if key not in ("knots", "bounds") or key in lists:
                break
            self.expect("=")
            lists[key] = self.numbers()
        knots, bounds = lists.get("knots", ()), lists.get("bounds", ())
        if len(bounds) != 2 or not knots or not self.accept(")"):
            raise FormulaError(
                f'the spline of "{column}" needs declared knots and bounds, the same at every site: '
                f"{transform}({column}, knots=[50, 70], bounds=[18, 100])."
            )
        if any(low >= high for low, high in pairwise((bounds[0], *knots, bounds[1]))):
            raise FormulaError(f'the knots of "{column}" must increase and lie inside its bounds.')
        return Variable(column, transform, knots, bounds)

    def numbers(self) -> tuple[float, ...]:
        self.expect("[")
        values: list[float] = []
        while not values or self.accept(","):
            kind, text, _ = self.tokens[self.position]
            if kind != "number" or not math.isfinite(float(text)):
                self.fail("a number")
            values.append(float(text))
            self.position += 1
        self.expect("]")
        return tuple(values)

    def name(self) -> str:
        kind, text, _ = self.tokens[self.position]
        if kind not in ("name", "quoted"):
            self.fail("a column name")
        if self.tokens[self.position + 1][:2] == ("symbol", "("):
            raise FormulaError(f'"{text}(" cannot be used here, and a formula is never run as code. {_GRAMMAR}')
        self.position += 1
        return text

    def call(self, function: str) -> bool:
        """A name is a function only before a bracket, so a column may be called `log`."""
        this, following = self.tokens[self.position : self.position + 2]
        found = this[:2] == ("name", function) and following[:2] == ("symbol", "(")
        self.position += 2 * found
        return found

    def accept(self, symbol: str) -> bool:
        found = self.tokens[self.position][:2] == ("symbol", symbol)
        self.position += found
        return found

    def expect(self, symbol: str) -> None:
        if not self.accept(symbol):
            self.fail(f'"{symbol}"')

    def fail(self, expected: str) -> NoReturn:
        kind, text, offset = self.tokens[self.position]
        found = "the end" if kind == "end" else f'"{text:.60}"'
        raise FormulaError(f"expected {expected} at character {offset + 1}, but found {found}. {_GRAMMAR}")


def _distinct(terms: list[Term]) -> list[Term]:
    first: dict[frozenset[Variable], Term] = {}
    for term in terms:
        first.setdefault(frozenset(term), term)
    _check_count(len(first))
    return list(first.values())


def _check_count(count: int) -> None:
    if count > MAX_TERMS:
        raise FormulaError(f"the formula expands to more than the limit of {MAX_TERMS} terms. Use fewer.")
