"""What a table that passed its checks holds, in words for the site's own eyes."""

from collections.abc import Sequence

import numpy as np

from cohortium.study import Column, Study
from cohortium.tables.design import Design
from cohortium.tables.spelling import quoted


def summary(study: Study, designs: Sequence[Design]) -> str:
    """Shows how each column was understood, so that a wrong unit or a code such as 999 stands out."""
    n_rows, n_dropped = sum(design.n_rows for design in designs), sum(design.n_dropped for design in designs)
    sites = f" at {len(designs):,} sites" if len(designs) > 1 else ""
    left_out = f"; {n_dropped:,} left out for a missing value" if n_dropped else ""
    lines = [f"The data fit the study {quoted(study.name)}.", f"Usable rows: {n_rows:,}{sites}{left_out}.", ""]
    width = max(len(column.name) for column in study.columns)
    for column in study.columns:
        dropped = sum(design.dropped.get(column.name, 0) for design in designs)
        notes = [_values(column, designs) if n_rows else "", f"missing in {dropped:,}" if dropped else ""]
        lines.append(f"  {column.name:{width}}  {'; '.join(filter(None, notes))}".rstrip())
    return "\n".join([*lines, *(f"\nWarning: {text}" for text in study.cautions)])


def _values(column: Column, designs: Sequence[Design]) -> str:
    values = np.concatenate([design.column(column.name) for design in designs])
    values = values[~np.isnan(values)] if column.is_number else values[values >= 0]
    if not len(values):
        return "no values"
    if column.kind == "label":
        return f"{sum(len(np.unique(design.column(column.name))) for design in designs):,} different values"
    if column.kind == "category":
        counts = np.bincount(values, minlength=len(column.levels))
        return ", ".join(f"{level} ({count:,})" for level, count in zip(column.levels, counts, strict=True))
    if column.kind == "binary" or np.isin(values, (0, 1)).all():
        return f"0 ({np.sum(values == 0):,}), 1 ({np.sum(values == 1):,})"
    return f"{values.min():.6g} to {values.max():.6g}, median {np.median(values):.6g}"
