"""Cox regression at a million rows, from a frame to a result, beside R's `coxph` and its bare routine `coxph.fit`."""

from common import Timing, compare, hardware, run_r, timed
from regression_jobs import COVARIATES, ROWS, check_growth, check_memory, check_same, study, table

import cohortium

_R = """
library(survival)
whole <- timed(function() coxph(Surv({time}, event) ~ {terms} + strata(site), d), repeats = 1)
x <- as.matrix(d[grep("^x", names(d))]); y <- Surv(d${time}, d$event); sites <- as.integer(factor(d$site))
bare <- timed(function() coxph.fit(x, y, sites, NULL, NULL, coxph.control(), NULL, "efron", NULL, resid = FALSE))
list(whole = whole, bare = bare, slopes = unname(value$coefficients))
"""


def main() -> bool:
    print(hardware())
    frame, met = table(), []
    for time, name in (("time", "Cox, no tied events"), ("days", "Cox, ties by day")):
        peer = run_r(_R.format(time=time, terms=" + ".join(COVARIATES)), d=frame)
        for estimator, key, peer_name, target, within in (
            ("auto", "whole", "coxph", 10, 0.05),
            ("pooled", "bare", "coxph.fit", 2, 1e-3),
        ):
            job = study("cox", f"Surv({time}, event)", estimator=estimator)
            ours = timed(lambda job=job: cohortium.fit(job, frame))
            check_same(ours.value, peer["slopes"], within)
            met.append(compare(f"{name}, {estimator}", ours, peer_name, Timing(**peer[key]), target))
    small = table(ROWS // 10)
    for model in ({"estimator": "auto"}, {"estimator": "pooled"}, {"estimator": "auto", "baseline": "shared"}):
        name, job = f"Cox, {', '.join(model.values())}", study("cox", "Surv(time, event)", **model)
        met += [check_memory(name, job, frame), check_growth(name, job, small, frame)]
    return all(met)


if __name__ == "__main__":
    raise SystemExit(not main())
