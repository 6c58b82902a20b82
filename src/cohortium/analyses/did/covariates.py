"""The covariates by group: Table 1, and balance before and after matching."""

from dataclasses import dataclass

import numpy as np

from cohortium.analyses.did.patients import Patients
from cohortium.analyses.did.printing import shown_parts
from cohortium.analyses.protocol import Sums, Total
from cohortium.analyses.result import Row
from cohortium.arrays import Array, Matrix, Vector
from cohortium.study import Study
from cohortium.study.models.did import Did

BALANCED = 0.1


@dataclass(frozen=True)
class Variable:
    name: str
    levels: tuple[str, ...]
    """Empty for a number."""
    features: slice
    """Its place among the features: one for each level, or one for a number."""


class Covariates:
    """A `description` holds `sizes`, and as groups by features `totals`, `squares` and `not_binary`."""

    def __init__(self, study: Study, model: Did) -> None:
        self.groups, self.variables, self.size = model.groups(study), [], 0
        levels = study.coded_levels
        for name in dict.fromkeys([*model.parsed.covariates, *model.exact]):
            own = levels.get(name, ())
            self.variables.append(Variable(name, own, slice(self.size, self.size + max(len(own), 1))))
            self.size += max(len(own), 1)

    def weighted(self, patients: Patients, weights: Vector) -> Vector:
        totals = np.zeros(self.size)
        for variable in self.variables:
            values = patients.design.column(variable.name)
            totals[variable.features] = (
                np.bincount(values, weights, len(variable.levels)) if variable.levels else values @ weights
            )
        return totals

    def sums(self, patients: Patients, described: Array) -> Sums:
        """`described` says which groups are large enough."""
        totals, squares = np.zeros((2, len(self.groups), self.size))
        not_binary = np.zeros(self.size, bool)
        members = {group: (patients.group == group).astype(float) for group in np.flatnonzero(described)}
        for group, member in members.items():
            totals[group] = squares[group] = self.weighted(patients, member)
        for variable in self.variables:
            if not variable.levels:
                values = patients.design.column(variable.name)
                squared = values**2
                not_binary[variable.features] = np.any(squared != values)
                for group, member in members.items():
                    squares[group, variable.features] = squared @ member
        return Sums().add(
            "For each group, the number of patients at each level, and each number's total and total of squares",
            totals=totals,
            squares=squares,
            not_binary=not_binary,
        )

    def description(self, total: Total, sizes: Array) -> dict[str, Array]:
        return {"sizes": sizes} | {name: total[name] for name in ("totals", "squares", "not_binary")}

    def table_one(self, description: dict[str, Array], floor: int) -> list[Row]:
        rows = []
        means, deviations = _moments(description)
        for group in np.flatnonzero(description["sizes"]).tolist():
            size, counts = int(description["sizes"][group]), self._counts(description, group, floor)
            blank = {"group": self.groups[group]} | dict.fromkeys(["variable", "level", "patients", "percent"])
            blank |= {"mean": None, "sd": None}
            rows.append(blank | {"variable": "All patients", "level": "", "patients": size, "percent": 100.0})
            for feature, (name, level) in enumerate(self._labels()):
                row, count = blank | {"variable": name, "level": level or ""}, counts[feature]
                if count is None:
                    row |= {"mean": float(means[group, feature]), "sd": float(deviations[group, feature])}
                else:
                    row |= {"patients": count, "percent": 100 * count / size if isinstance(count, int) else None}
                rows.append(row)
        return rows

    def balance(self, description: dict[str, Array], group: int, after: Vector | None, floor: int) -> list[Row]:
        """Differences in means over the group's standard deviation before matching. `after` is the matched gap."""
        means, deviations = _moments(description)
        pooled = np.sqrt((deviations[group] ** 2 + deviations[0] ** 2) / 2)
        scale = np.where(deviations[group] > 0, deviations[group], np.where(pooled > 0, pooled, np.inf))
        before = (means[group] - means[0]) / scale
        counts = zip(self._counts(description, 0, floor), self._counts(description, group, floor), strict=True)
        return [
            {
                "covariate": name if level is None else f"{name}[{level}]",
                # It would give a hidden count away.
                "smd_before": None if any(isinstance(count, str) for count in pair) else float(before[feature]),
                "smd_after": None if after is None else float(after[feature] / scale[feature]),
            }
            for feature, ((name, level), pair) in enumerate(zip(self._labels(), counts, strict=True))
        ]

    def _labels(self) -> list[tuple[str, str | None]]:
        return [(variable.name, level) for variable in self.variables for level in variable.levels or [None]]

    def _counts(self, description: dict[str, Array], group: int, floor: int) -> list[int | str | None]:
        """Each feature's carriers, as printed; None for a measurement."""
        size, counts = description["sizes"][group], []
        for variable in self.variables:
            totals = np.rint(description["totals"][group, variable.features])
            if variable.levels:
                counts += shown_parts(totals, floor)
            elif description["not_binary"][variable.features].any():
                counts.append(None)
            else:
                counts.append(shown_parts([totals[0], size - totals[0]], floor)[0])
        return counts


def _moments(description: dict[str, Array]) -> tuple[Matrix, Matrix]:
    """Means and standard deviations; an indicator's is sqrt(p (1 - p))."""
    sizes = description["sizes"][:, None]
    means = description["totals"] / np.maximum(sizes, 1)
    deviations = description["squares"] - means * description["totals"]
    deviations[deviations < 1e-14 * description["squares"]] = 0  # what rounding leaves of a constant
    return means, np.sqrt(deviations / np.maximum(sizes - (description["not_binary"] > 0), 1))
