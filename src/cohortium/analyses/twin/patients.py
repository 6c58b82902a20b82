"""The trial and the external records as arrays, in an order that does not depend on the files'."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from os import PathLike
from pathlib import Path
from typing import cast

import numpy as np
import polars as pl

from cohortium.arrays import Array, Matrix, Vector
from cohortium.errors import DataError
from cohortium.study import Column, Study
from cohortium.study.models.twin import Twin
from cohortium.tables import Data
from cohortium.tables.check import Table, check_table
from cohortium.tables.design import design_matrix, transformed
from cohortium.tables.provenance import check_provenance, read_provenance
from cohortium.tables.read import Source, read_table


@dataclass(frozen=True)
class Patients:
    """A missing number is NaN, and a missing code is -1."""

    x: Matrix
    """The formula's design columns."""
    lacks: Matrix
    """Whether each of the formula's covariates is missing."""
    controls: Matrix
    outcome: Vector
    arm: Array
    """The position among the arms. In the records it is 0 but for those known to have had a trial treatment."""
    stratum: Array
    """The position among the levels of `by`."""

    def __len__(self) -> int:
        return len(self.outcome)

    @property
    def has_outcome(self) -> Array:
        return ~np.isnan(self.outcome)

    def take(self, rows: Array) -> "Patients":
        """Some rows, by index or mask."""
        if rows.dtype == bool and rows.all():
            return self
        return Patients(*(getattr(self, each.name)[rows] for each in fields(self)))

    def values(self) -> pl.DataFrame:
        """The measurements, baseline first."""
        columns = [*self.x.T, *self.controls.T, self.outcome]
        return pl.DataFrame({str(index): column for index, column in enumerate(columns)}, nan_to_null=True)


def model_of(study: Study) -> Twin:
    return cast(Twin, study.model)


def arm_names(study: Study) -> tuple[str, ...]:
    return study.levels.get(model_of(study).treatment, ("0", "1"))


def load_patients(study: Study, trial: Data, records: Data) -> tuple[Patients, Patients]:
    """Both tables, or one error with all that is wrong in either."""
    problems: list[str] = []
    trials: list[Patients] = []
    externals: list[Patients] = []
    for data, role, read, parts in (
        (trial, "the trial", _read_trial, trials),
        (records, "the external records", _read_records, externals),
    ):
        for name, source in _sources(data, role):
            try:
                parts.append(read(study, source, name))
            except DataError as error:
                problems.append(str(error))
    if problems:
        raise DataError("\n".join(problems))
    return _in_fixed_order(trials), _in_fixed_order(externals)


def _sources(data: Data, role: str) -> list[tuple[str, Source]]:
    if isinstance(data, list | tuple):
        sources = [(f"table {number} of {role}", source) for number, source in enumerate(data, 1)]
    elif isinstance(data, Mapping):
        sources = [(f'{role} at site "{site}"', source) for site, source in data.items()]
    else:
        sources = [(role, data)]
    if not sources:
        raise DataError(f"No table was given for {role}.")
    paths = [Path(source).resolve() for _, source in sources if isinstance(source, str | PathLike)]
    if len(set(paths)) < len(paths):
        raise DataError(f"A file of {role} is given twice, which would count its patients twice. Give it once.")
    return sources


def _read_trial(study: Study, source: Source, name: str) -> Patients:
    treatment, columns = model_of(study).treatment, study.columns
    raw = read_table(source, columns, name)
    try:
        table = check_table(raw, columns)
    except DataError as error:
        if treatment in study.levels or treatment not in raw.frame.columns or f'"{treatment}"' not in str(error):
            raise
        raise DataError(
            f"{error}\nIf the arms are not coded 0 and 1, list them in the study, reference first: under [levels], "
            f'{treatment} = ["control", "treated"].'
        ) from None
    arm = np.nan_to_num(table.columns[treatment], nan=-1).astype(int)
    if not np.any(arm >= 0):
        raise DataError(f'{raw.name} has no patient with an arm in column "{treatment}". Export the trial again.')
    return _patients(study, table, arm)


def _read_records(study: Study, source: Source, name: str) -> Patients:
    treatment = model_of(study).treatment
    columns = [column for column in study.columns if column.name != treatment]
    raw = read_table(source, [*columns, treatment], name)
    check_provenance(
        read_provenance(Path(source)) if isinstance(source, str | PathLike) else None, study.cohort, raw.name
    )
    if treatment not in raw.frame.columns:
        table = check_table(raw, columns)
        return _patients(study, table, np.zeros(table.n_rows, int))
    # Records may call usual care anything, so only the names of the trial's other arms mean something here.
    table = check_table(raw, [*columns, Column(treatment, "label")])
    treatments = {arm.casefold() for arm in arm_names(study)[1:]}
    treated = [code for code, label in enumerate(table.labels[treatment]) if label.casefold() in treatments]
    return _patients(study, table, np.isin(table.columns[treatment], treated).astype(int))


def _patients(study: Study, table: Table, arm: Array) -> Patients:
    model, n = model_of(study), table.n_rows

    def number(name: str) -> Vector:
        values = table.columns[name]
        return np.where(values < 0, np.nan, values) if name in study.levels else values

    def side_by_side(columns: Sequence[Array]) -> Matrix:
        return np.array(columns).reshape(len(columns), n).T

    return Patients(
        x=design_matrix(table.columns, study.design_columns, np.arange(n)),
        lacks=side_by_side([np.isnan(number(name)) for name in model.parsed.covariates]),
        controls=side_by_side([number(name) for name in model.negative_controls]),
        outcome=transformed(model.parsed.response, number(model.outcome)),
        arm=arm,
        stratum=table.columns[study.by] if study.by else np.zeros(n, int),
    )


def _in_fixed_order(parts: list[Patients]) -> Patients:
    """Sorted by content, so that a seed means the same folds and samples. The arm only breaks the last ties."""
    patients = parts[0]
    if len(parts) > 1:
        patients = Patients(
            *(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(Patients))
        )
    keys = patients.values().with_columns(arm=patients.arm)
    if patients.lacks.any():
        keys = keys.hstack(pl.DataFrame(patients.lacks))
    return patients.take(keys.select(pl.arg_sort_by(keys.columns)).to_series().to_numpy())


def own_records(trial: Patients, records: Patients) -> Array:
    """For each record, the trial patient whom it repeats in every value, or -1.

    Coarse data repeat by chance. A new patient matches a unique record with a chance of about twice the number of
    doubled records over all records (Good and Turing), and matches count only when they are far more than that.
    """
    owners = np.full(len(records), -1)
    theirs, first, counts = np.unique(records.values().hash_rows().to_numpy(), return_index=True, return_counts=True)
    ours = trial.values().hash_rows().to_numpy()
    _, unique_records, patients = np.intersect1d(theirs[counts == 1], ours, return_indices=True)
    by_chance = len(trial) * 2 * np.sum(counts == 2) / len(records)
    if len(patients) > by_chance + 4 * np.sqrt(2 * by_chance):
        owners[first[counts == 1][unique_records]] = patients
    return owners
