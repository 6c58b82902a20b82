"""Estimators that only combine the sites' own fits: meta-analysis, the simple average and one-round Firth."""

import numpy as np

from cohortium.analyses.marks import Census
from cohortium.analyses.protocol import Analysis, Request, Sums, Total
from cohortium.analyses.published.local import knowledge, local_sums, read_local_fits
from cohortium.analyses.published.pooling import pool
from cohortium.analyses.published.wording import described
from cohortium.analyses.regression.layout import Layout
from cohortium.analyses.regression.site import Site
from cohortium.analyses.result import Result
from cohortium.tables import Design


class OneRound(Analysis[Site]):
    def __init__(self, layout: Layout, cause: int) -> None:
        super().__init__(layout.setting)
        self.layout, self.cause = layout, cause

    def prepare(self, design: Design) -> Site:
        return Site(self.layout, design)

    def contribute(self, data: Site, request: Request) -> Sums:
        return local_sums(data, self.cause)

    def update(self, request: Request, total: Total) -> Result:
        fits = read_local_fits(self.layout, total)
        pooled = pool(self.layout, fits)
        used = [fit for site, fit in fits.items() if site not in pooled.left_out]
        n_rows, n_patients, cases = np.sum([[fit.n_rows, fit.n_patients, fit.cases] for fit in used], axis=0).tolist()
        census = Census(self.layout.marks, {"patients": np.array(n_patients)})
        known = knowledge(census, n_rows, {self.cause: cases}, pooled.centre)
        return described(
            self.layout, known, pooled.coefficients, pooled.covariance, pooled.kept, pooled.left_out, pooled.tables
        )
