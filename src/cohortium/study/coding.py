"""Which columns a formula's design matrix has. The study alone fixes them, so they agree at every site."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from cohortium.study.formula import MAX_TERMS, Formula, FormulaError, Term, Variable


@dataclass(frozen=True)
class Part:
    """One factor of a design column: a number, a level's indicator, or a spline's basis function."""

    variable: Variable
    index: int | None
    name: str


@dataclass(frozen=True)
class DesignColumn:
    term: Term
    parts: tuple[Part, ...]

    @property
    def name(self) -> str:
        return ":".join(part.name for part in self.parts)


def design_columns(formula: Formula, levels: Mapping[str, Sequence[str]]) -> tuple[DesignColumn, ...]:
    """The columns after the intercept, coded and ordered as R does."""
    columns: list[DesignColumn] = []
    sets = [set(term) for term in formula.terms]
    for position, term in enumerate(formula.terms):
        choices = []
        for variable in term:
            rest = sets[position] - {variable}
            has_margin = not rest or any(rest <= other for other in sets[:position])
            choices.append(_parts(variable, levels, has_margin))
        if len(columns) + math.prod(map(len, choices)) > MAX_TERMS:
            raise FormulaError(f"the model has more than the limit of {MAX_TERMS} coefficients. Use fewer terms.")
        columns += [DesignColumn(term, parts[::-1]) for parts in product(*choices[::-1])]
    for name, count in Counter(["Intercept", *(column.name for column in columns)]).items():
        if count > 1:
            raise FormulaError(f'two coefficients would be called "{name}". Rename a column or a level.')
    return tuple(columns)


def _parts(variable: Variable, levels: Mapping[str, Sequence[str]], has_margin: bool) -> list[Part]:
    if variable.column in levels:
        if variable.transform:
            raise FormulaError(f'{variable} needs numbers, but "{variable.column}" is listed under [levels].')
        parts = [Part(variable, index, f"{variable}[{level}]") for index, level in enumerate(levels[variable.column])]
        return parts[1:] if has_margin else parts
    if variable.is_spline:
        count = len(variable.knots) + (3 if variable.transform == "bs" else 1)
        return [Part(variable, index, f"{variable}[{index + 1}]") for index in range(count)]
    return [Part(variable, None, str(variable))]
