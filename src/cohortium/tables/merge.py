"""All sites' rows as one design, for a pooled fit whose risk sets span sites."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cohortium.tables.design import Design


def merged(designs: Sequence[Design], time: str, labels: Sequence[str]) -> Design:
    """In order of the column `time`. The codes in the columns `labels` stay apart between sites."""
    first = max(designs, key=lambda design: design.n_rows)
    columns = {name: np.concatenate([design.columns[name] for design in designs]) for name in first.columns}
    for name in labels:
        sites = np.repeat(np.arange(len(designs)), [design.n_rows for design in designs])
        columns[name] = columns[name].astype(np.int64) * len(designs) + sites
    order = np.argsort(columns[time], kind="stable")  # quick, as each site is in order already
    x = np.empty((len(first.terms), len(order)))
    for index, origin in enumerate(first.origin):
        x[index] = np.concatenate([design.x[:, index] + (design.origin[index] - origin) for design in designs])[order]
    offsets = [design.offset for design in designs if design.offset is not None]
    return replace(
        first,
        x=x.T,
        columns={name: values[order] for name, values in columns.items()},
        offset=np.concatenate(offsets)[order] if offsets else None,
        dropped={
            name: sum(design.dropped.get(name, 0) for design in designs) for each in designs for name in each.dropped
        },
        n_dropped=sum(design.n_dropped for design in designs),
        provenance=None,
    )
