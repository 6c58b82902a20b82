"""The groups of patients that sums over a design matrix single out, and the small-cell rule for them.

A sum weighted by an indicator is a sum over its carriers, and subtracting it from the whole gives one over the rest.
Third derivatives do the same for pairs. So a site counts its patients in each group and in each pair of groups.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cohortium.analyses.cells import check_groups, check_size, is_small
from cohortium.analyses.protocol import Sums, Total
from cohortium.arrays import Array
from cohortium.likelihoods.moments import blocks, packed, unpacked
from cohortium.study.coding import DesignColumn
from cohortium.tables import Design

# How people write an indicator as a number.
_CODINGS = ((0, 1), (1, 2), (-1, 1))
# A column with this many values among its first rows is no indicator, whatever follows.
_MANY_VALUES = 128


@dataclass(frozen=True)
class _Group:
    label: str
    variables: frozenset[str]
    source: str | int
    """A categorical column of the table, or the position of a design column."""
    case: int
    """The level; for a design column, 0: it is not zero, 1: it is one, 2: it is not one."""


class Marks:
    """A model's groups: the levels of its categorical columns, and three cases of each other design column."""

    def __init__(self, columns: Sequence[DesignColumn], levels: Mapping[str, Sequence[str]]) -> None:
        self.columns = columns
        self.variables = [frozenset(part.variable.column for part in column.parts) for column in columns]
        used = [part.variable.column for column in columns for part in column.parts]
        self.levels = {name: levels[name] for name in used if name in levels}
        self.numeric = [
            index for index, column in enumerate(columns) if len(column.parts) > 1 or self.variables[index] - {*levels}
        ]
        self.groups = [
            _Group(f'where "{name}" is "{level}"', frozenset([name]), name, code)
            for name, names in self.levels.items()
            for code, level in enumerate(names)
        ]
        self.n_levels = len(self.groups)
        self.groups += [
            _Group(f'where "{columns[index].name}" {words}', self.variables[index], index, case)
            for index in self.numeric
            for case, words in enumerate(("is not 0", "is 1", "is not 1"))
        ]

    def level_groups(self, name: str) -> list[int]:
        return [index for index, group in enumerate(self.groups[: self.n_levels]) if group.source == name]

    def columns_with_level(self, name: str, code: int) -> Array:
        return np.array(
            [any((p.variable.column, p.index) == (name, code) for p in c.parts) for c in self.columns], bool
        )

    @cached_property
    def within(self) -> Array:
        """Groups by design columns: whether the column involves all of the group's variables."""
        within = [[group.variables <= variables for variables in self.variables] for group in self.groups]
        return np.array(within, bool).reshape(len(self.groups), len(self.columns))

    @cached_property
    def apart(self) -> Array:
        """Pairs of groups that come from different columns."""
        numbers = {group.source: number for number, group in enumerate(self.groups)}
        sources = np.array([numbers[group.source] for group in self.groups])
        return sources[:, None] != sources

    @cached_property
    def joined(self) -> Array:
        """Pairs of groups whose overlap an interaction singles out, already in the information."""
        numbers = {group.variables: number for number, group in enumerate(self.groups)}
        variables = np.array([numbers[group.variables] for group in self.groups])
        within = self.within.astype(np.float32)
        return (within @ within.T > 0) & (variables[:, None] != variables)


@dataclass(frozen=True)
class Census:
    """Patients by group, at one site or in the network. `counts` can travel in a request."""

    marks: Marks
    counts: dict[str, Array]

    @classmethod
    def of(cls, marks: Marks, total: Total) -> "Census":
        return cls(marks, {name: total[name] for name in ("patients", "pairs", "uncoded")})

    def sums(self, masked: bool, who: str = "patients") -> Sums:
        """Without masks a site applies the rule to its own pairs, so it need not send their counts."""
        words = f"The number of {who}, in all and with each level or indicator"
        pairs = self.pairs if masked else np.diag(self.sizes)
        return Sums().add(words + " and pair of them" * masked, **self.counts | {"pairs": packed(pairs)})

    @property
    def n_patients(self) -> int:
        return int(self.counts["patients"])

    @cached_property
    def pairs(self) -> Array:
        return unpacked(self.counts["pairs"], len(self.marks.groups))

    @property
    def sizes(self) -> Array:
        return np.diag(self.pairs)

    @cached_property
    def is_indicator(self) -> Array:
        """For each design column."""
        is_indicator = np.ones(len(self.marks.columns), bool)
        is_indicator[self.marks.numeric] = (self.counts["uncoded"] == 0).any(axis=1)
        return is_indicator

    @cached_property
    def _singled_out(self) -> Array:
        """Where a column is not zero can always be singled out; its other cases only if it is an indicator."""
        cases = np.ones((len(self.marks.numeric), 3), bool)
        cases[:, 1:] = self.is_indicator[self.marks.numeric, None]
        return np.r_[np.ones(self.marks.n_levels, bool), cases.ravel()]

    def contrasts(self) -> dict[int, tuple[int, int]]:
        """For each design column that is a level or is coded 0/1: the group where it is 1, and its reference."""
        marks, contrasts = self.marks, {}
        for index, column in enumerate(marks.columns):
            if index not in marks.numeric:
                groups = marks.level_groups(column.parts[0].variable.column)
                contrasts[index] = (groups[column.parts[0].index or 0], groups[0])
            elif not self.counts["uncoded"][position := marks.numeric.index(index), 0]:
                contrasts[index] = (marks.n_levels + 3 * position + 1, marks.n_levels + 3 * position + 2)
        return contrasts

    def small_groups(self, min_cell: int) -> Array:
        small = is_small(self.sizes, min_cell)
        # x - 1 singles out the few who differ from 1, whatever their values.
        return small & (self._singled_out | np.array([group.case == 2 for group in self.marks.groups], bool))

    def with_few(self, counts: Array, min_cell: int) -> Array:
        """The groups that hold few of some kind of patient."""
        return is_small(counts, min_cell) & self._singled_out

    def with_few_cases(self, cases: Array, min_cell: int) -> Array:
        """The groups in which few patients have an event, or few have none."""
        return self.with_few(cases, min_cell) | self.with_few(self.sizes - cases, min_cell)

    def small_pairs(self, min_cell: int) -> Array:
        return is_small(self.pairs, min_cell) & np.outer(self._singled_out, self._singled_out) & self.marks.apart

    def check_size(self, n_parameters: int, min_cell: int, where: str) -> None:
        check_size(self.n_patients, n_parameters, min_cell, where)

    def check(self, n_parameters: int, min_cell: int, where: str) -> None:
        """Raise PrivacyError if a score or an information matrix over these patients would rest on too few."""
        self.check_size(n_parameters, min_cell, where)
        labels = [group.label for group in self.marks.groups]
        check_groups({labels[index]: 1 for index in np.flatnonzero(self.small_groups(min_cell))}, min_cell, where)
        overlaps = np.argwhere(np.triu(self.small_pairs(min_cell) & self.marks.joined))
        check_groups({f"{labels[one]} and {labels[other]}": 1 for one, other in overlaps}, min_cell, where)

    def failing_columns(self, min_cell: int) -> Array:
        """The design columns that must stay out of sums over these patients alone."""
        marks, small = self.marks, self.small_groups(min_cell)
        failing = np.asarray(marks.within[marks.n_levels :][small[marks.n_levels :]].any(axis=0))
        for one, other in np.argwhere(self.small_pairs(min_cell) & marks.joined):
            failing |= marks.within[one] & marks.within[other]
        for name in marks.levels:
            reference, *others = marks.level_groups(name)
            rare = [group for group in others if small[group]]
            # A level that stays out counts as the reference, and together they may still be too few.
            if is_small(self.sizes[[reference, *rare]].sum(), min_cell):
                failing |= marks.within[reference]
            for group in rare:
                failing |= marks.columns_with_level(name, group - reference)
        return failing

    def withheld_pairs(self, min_cell: int) -> Array:
        """Design columns by design columns: the pairs to leave out of third derivatives."""
        within = self.marks.within.astype(np.float32)
        withheld = within.T @ self.small_pairs(min_cell).astype(np.float32) @ within > 0
        # x (x - 1) singles out the few whose value is neither 0 nor 1.
        few_uncoded = is_small(self.counts["uncoded"], min_cell).any(axis=1) & ~self.is_indicator[self.marks.numeric]
        for involved in self.marks.within[self.marks.n_levels :: 3][few_uncoded]:
            withheld |= np.outer(involved, involved)
        return withheld


class Members:
    """Which of a site's rows are in each group, as bits. If patients repeat, `patients` numbers them from 0."""

    def __init__(self, marks: Marks, design: Design, patients: Array | None = None) -> None:
        self.marks, self._n_rows, self._patients = marks, design.n_rows, patients
        self._n_patients = design.n_rows if patients is None else int(patients.max(initial=-1)) + 1
        rows = [_bits(design.columns[name] == code) for name in marks.levels for code in range(len(marks.levels[name]))]
        self._uncoded = np.full((len(marks.numeric), len(_CODINGS)), self._n_patients)
        nobody, everybody = _bits(np.zeros(design.n_rows, bool)), _bits(np.ones(design.n_rows, bool))
        for position, index in enumerate(marks.numeric):
            values, origin = design.x[:, index], design.origin[index]
            if np.count_nonzero(np.diff(np.sort(values[: 2 * _MANY_VALUES]))) >= _MANY_VALUES:
                rows += [_bits(values != -origin), nobody, everybody]
                continue
            differs = {code: _bits(values != code - origin) for code in (0, 1)}
            has_others = (differs[0] & differs[1]).any()
            differs |= {code: _bits(values != code - origin) if has_others else everybody for code in (-1, 2)}
            rows += [differs[0], everybody & ~differs[1], differs[1]]
            uncoded = np.array([differs[low] & differs[high] for low, high in _CODINGS])
            self._uncoded[position] = _count(self._by_patient(uncoded))
        self._rows = np.array(rows, np.uint64).reshape(len(rows), len(nobody))

    @cached_property
    def census(self) -> Census:
        return self._census_of(self._by_patient(self._rows), self._n_patients)

    def census_among(self, rows: Array, is_constant: Array) -> Census:
        """Of the rows in a mask, for sums centred at this site: a column that is constant here singles out nobody."""
        marks, census = self.marks, self.census
        varies = np.r_[census.sizes[: marks.n_levels] < self._n_patients, np.repeat(~is_constant[marks.numeric], 3)]
        if self._patients is not None:
            varies[: marks.n_levels] = _count(self._rows[: marks.n_levels]) < self._n_rows
        bits = self._rows & _bits(rows)
        bits[~varies] = 0
        return self._census_of(self._by_patient(bits), self.count(rows))

    def _census_of(self, bits: Array, n_patients: int) -> Census:
        sizes = _count(bits)
        pairs = np.minimum.outer(sizes, sizes)  # already right where either group holds nobody or everybody
        partial = np.flatnonzero((sizes > 0) & (sizes < n_patients))
        bits = bits[partial]
        for block in blocks(len(partial), bits.size):
            pairs[partial[block, None], partial[block.start :]] = _count(bits[block, None] & bits[block.start :])
        counts = {"patients": np.array(n_patients), "pairs": packed(pairs), "uncoded": self._uncoded}
        return Census(self.marks, counts)

    def count(self, rows: Array) -> int:
        """The patients with any of the rows in a mask."""
        return int(_count(self._by_patient(_bits(rows)[None]))[0])

    def count_by_group(self, rows: Array) -> Array:
        return _count(self._by_patient(self._rows & _bits(rows)))

    def in_pairs(self, pairs: Array) -> Array:
        """The positions of the rows that are in both groups of any marked pair."""
        found = np.zeros(self._rows.shape[1], np.uint64)
        for group in np.flatnonzero(pairs.any(axis=1)):
            found |= self._rows[group] & np.bitwise_or.reduce(self._rows[pairs[group]])
        return np.flatnonzero(self._mask(found))

    def _by_patient(self, bits: Array) -> Array:
        if self._patients is None or not len(bits):
            return bits
        return np.array([_bits(np.bincount(self._patients, self._mask(row), self._n_patients) > 0) for row in bits])

    def _mask(self, bits: Array) -> Array:
        return np.unpackbits(bits.view(np.uint8), count=self._n_rows).view(bool)


def _bits(mask: Array) -> Array:
    words = np.zeros(-(-len(mask) // 64), np.uint64)
    octets = np.packbits(mask)
    words.view(np.uint8)[: len(octets)] = octets
    return words


def _count(bits: Array) -> Array:
    return np.bitwise_count(bits).sum(axis=-1, dtype=np.int64)
