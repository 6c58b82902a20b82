"""Fine-Gray, Firth and logistic regression at a million rows: `auto` from a frame, beside a peer's pooled fit.

The peers get a ready matrix. `comprisk` and `glum` are asked for estimates alone, without the errors that we compute.
"""

import numpy as np
from common import compare, hardware, timed
from comprisk import FineGrayRegression
from firthmodels import FirthLogisticRegression
from glum import GeneralizedLinearRegressor
from regression_jobs import COVARIATES, ROWS, check_growth, check_memory, check_same, study, table

import cohortium


def main() -> bool:
    print(hardware())
    frame, small = table(), table(ROWS // 10)
    x = np.ascontiguousarray(frame[COVARIATES].to_numpy())
    time, event, cause = (frame[name].to_numpy() for name in ("time", "event", "cause"))
    fine_gray = study("fine-gray", "Surv(time, cause)", cause=1)
    peers = {
        "comprisk": timed(lambda: FineGrayRegression().fit(x, time=time, event=cause), repeats=2),
        "firthmodels": timed(lambda: FirthLogisticRegression().fit(x, event), repeats=2),
        "glum": timed(lambda: GeneralizedLinearRegressor(family="binomial", alpha=0).fit(x, event)),
    }
    met = []
    # comprisk has no strata, so only a shared baseline can give its answer.
    for name, job, peer, target, within in (
        ("Fine-Gray, per-site", fine_gray, "comprisk", 3, None),
        ("Fine-Gray, shared", fine_gray.with_model(baseline="shared"), "comprisk", 3, 0.1),
        ("Firth", study("logistic", "event", firth=True), "firthmodels", 2, 0.05),
        ("Logistic", study("logistic", "event"), "glum", 2, 0.05),
    ):
        ours = timed(lambda job=job: cohortium.fit(job, frame))
        if within:
            check_same(ours.value, peers[peer].value.coef_.ravel(), within)
        met.append(compare(name, ours, peer, peers[peer], target))
        met += [check_memory(name, job, frame), check_growth(name, job, small, frame)]
    return all(met)


if __name__ == "__main__":
    raise SystemExit(not main())
