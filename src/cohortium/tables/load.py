"""From what the user gives to one design for each site."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np

from cohortium.arrays import Array
from cohortium.errors import DataError
from cohortium.parallel import in_parallel
from cohortium.study import Column, Study
from cohortium.study.study import MAX_SITES, SITE
from cohortium.tables.check import Table, check_table
from cohortium.tables.design import Design, design_matrix, move_to_origin, transformed
from cohortium.tables.provenance import Provenance, check_provenance, read_provenance
from cohortium.tables.read import RawTable, Source, read_table
from cohortium.tables.spelling import folded_name, listed, quoted

SINGLE_SITE = "all"
_SITE_COLUMN = Column(SITE, "label", ignore_case=True)

Data: TypeAlias = Source | Sequence[Source] | Mapping[str, Source]
"""One table with a `site` column, one file for each site, or tables by site name."""


def load_sites(study: Study, data: Data) -> list[Design]:
    """The design of every site, in order of name."""
    if isinstance(data, list | tuple):
        data = data[0] if len(data) == 1 else _by_file_name(data)
    if not isinstance(data, Mapping):
        return _load(study, data, None)
    if not 0 < len(data) <= MAX_SITES:
        raise DataError(f"A study needs from 1 to {MAX_SITES:,} sites, but {len(data):,} tables were given.")
    designs, problems = [], []
    for site in sorted(data, key=str):
        try:
            designs.append(load_site(study, data[site], str(site)))
        except DataError as error:
            problems.append(str(error))
    if problems:
        raise DataError("\n".join(problems))
    return designs


def load_site(study: Study, source: Source, site: str) -> Design:
    """One site's own table."""
    return _load(study, source, site)[0]


def _by_file_name(paths: Sequence[Source]) -> dict[str, Source]:
    if not all(isinstance(path, str | PathLike) for path in paths):
        raise DataError('Frames have no names. Give a dict by site, such as {"boston": frame}.')
    for name_of in (lambda path: Path(path).stem, lambda path: Path(path).absolute().parent.name):
        named = {name_of(path): path for path in paths}
        if len(named) == len(paths):
            return named
    raise DataError("Each file stands for one site, but two have the same name. Give each file once, or rename one.")


def _load(study: Study, source: Source, site: str | None) -> list[Design]:
    columns = study.columns
    name = "the table" if site is None else f'the table of site "{site}"'
    raw = read_table(source, [*columns, _SITE_COLUMN], name)
    provenance = read_provenance(Path(source)) if isinstance(source, str | PathLike) else None
    check_provenance(provenance, study.cohort, raw.name)
    _refuse_mistyped_declarations(study, columns, raw)
    has_sites = SITE in raw.frame.columns
    table = check_table(raw, [*columns, _SITE_COLUMN] if has_sites else columns)
    if site is None:
        _require_a_complete_row(table, columns)
    sites = table.labels.get(SITE, [])
    if site is not None and len(sites) > 1:
        raise DataError(
            f'{raw.name} stands for site "{site}", but its column "{SITE}" names {len(sites)} sites, '
            f'such as "{sites[0]}" and "{sites[1]}". Keep one site\'s rows, or remove that column.'
        )
    if site is not None and sites and sites[0].casefold() in {s.casefold() for s in study.sites} - {site.casefold()}:
        raise DataError(
            f'{raw.name} stands for site "{site}", but its column "{SITE}" names "{sites[0]}", another site of the '
            "study. Give this site's own table."
        )
    if site is not None or not has_sites:
        return _designs(study, table, [site or SINGLE_SITE], np.zeros(table.n_rows, np.int16), provenance)
    if SITE in table.missing:
        row = raw.row_number(int(table.missing[SITE].argmax()))
        raise DataError(
            f'{raw.name}: column "{SITE}" is empty or marked as missing in row {row}. Name the site of every row.'
        )
    if not 0 < len(sites) <= MAX_SITES:
        raise DataError(f'{raw.name}: column "{SITE}" names {len(sites):,} sites. A study takes 1 to {MAX_SITES:,}.')
    return _designs(study, table, sites, table.columns[SITE].astype(np.int16), provenance)


def _refuse_mistyped_declarations(study: Study, columns: Sequence[Column], raw: RawTable) -> None:
    """A slip of the pen under [levels] would leave coded levels read as numbers, and under [ranges], unchecked."""
    used = {column.name for column in columns}
    if used.issuperset((*study.levels, *study.ranges)):
        return
    known = set(map(folded_name, raw.header)) - set(map(folded_name, used))
    undeclared = [column.name for column in columns if column.is_number and column.name not in study.ranges]
    for section, names in (("levels", study.levels), ("ranges", study.ranges)):
        for name in names:
            if name in used or folded_name(name) in known:
                continue
            if close := get_close_matches(name, undeclared, 1, cutoff=0.75):
                raise DataError(
                    f"The study's [{section}] lists {quoted(name)}, which neither its model nor {raw.name} has. "
                    f"If it means {quoted(close[0])}, correct the study file; if not, remove that line."
                )


def _require_a_complete_row(table: Table, columns: Sequence[Column]) -> None:
    """One site among several may have no patients, but a whole study may not."""
    if not table.n_rows:
        raise DataError(f"{table.name} has no rows under its header. Export the table again.")
    gaps = {c.name: table.missing[c.name] for c in columns if c.missing == "drop" and c.name in table.missing}
    if gaps and np.logical_or.reduce(list(gaps.values())).all():
        worst = listed(sorted(gaps, key=lambda name: -gaps[name].sum()))
        raise DataError(f"{table.name}: no row is complete. Values are missing in {worst}. Fill them in.")


def _designs(study: Study, table: Table, sites: list[str], codes: Array, provenance: Provenance | None) -> list[Design]:
    """Each column is moved once, into site and time order, and a site's design is a slice of the whole."""
    formula, wanted = study.model.parsed, study.design_columns
    missing = {c.name: table.missing[c.name] for c in study.columns if c.missing == "drop" and c.name in table.missing}
    dropped = {name: np.bincount(codes[mask], minlength=len(sites)) for name, mask in missing.items()}
    n_read = np.bincount(codes, minlength=len(sites))
    if missing:
        codes = np.where(np.logical_or.reduce(list(missing.values())), np.int16(len(sites)), codes)
    n_kept = np.bincount(codes, minlength=len(sites))[: len(sites)] if missing else n_read
    slices = [slice(end - count, end) for end, count in zip(np.cumsum(n_kept), n_kept, strict=True)]
    rows = np.argsort(codes, kind="stable")
    if formula.stop:
        times = table.columns[formula.stop]

        def sort_by_time(part: slice) -> None:
            rows[part] = rows[part][np.argsort(times[rows[part]])]

        in_parallel(sort_by_time, slices, 10 * len(rows))

    places = np.empty_like(rows)
    places[rows] = np.arange(len(rows))
    terms = tuple(column.name for column in wanted)
    own = {study.by, *(column.name for column in study.model.columns(study))}
    kept = [column.name for column in study.columns if column.name in own or column.name not in terms]
    offsets = [transformed(offset, table.columns[offset.column][rows]) for offset in formula.offsets]
    whole = Design(
        site=SINGLE_SITE,
        terms=terms,
        x=design_matrix(table.columns, wanted, places),
        origin=np.zeros(len(terms)),
        columns={name: table.columns[name][rows] for name in kept},
        offset=np.sum(offsets, axis=0) if offsets else None,
    )
    designs = []
    for index, site in enumerate(sites):
        design = whole.take(slices[index])
        designs.append(
            replace(
                design,
                site=site,
                origin=move_to_origin(design.x),
                dropped={name: int(counts[index]) for name, counts in dropped.items()},
                n_dropped=int(n_read[index] - n_kept[index]),
                provenance=provenance if len(sites) == 1 else None,
            )
        )
    return sorted(designs, key=lambda design: design.site)
