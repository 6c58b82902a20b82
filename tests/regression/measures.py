"""How far a result lies from an answer: R's, or another result."""

import numpy as np


def column(result, key):
    return np.array(result[key] if isinstance(result, dict) else [row[key] for row in result.estimates])


def distance(result, answer, key="estimate"):
    """For the worst coefficient, in the answer's standard errors."""
    assert column(result, "term").tolist() == column(answer, "term").tolist()
    return np.max(np.abs(column(result, key) - column(answer, key)) / column(answer, "std_error"))


def assert_close(result, answer, estimates=1e-6, errors=1e-6):
    for key, limit in (("estimate", estimates), ("std_error", errors)):
        gap = distance(result, answer, key)
        assert gap <= limit, f"{key} is {gap:.2g} standard errors off; the limit is {limit:g}"


def assert_as_promised(result, answer):
    """The accuracy that `pooled` and `auto` promise."""
    model = result.study["model"]
    if model["estimator"] == "pooled":
        assert_close(result, answer)
    else:
        shares_hazard = model["baseline"] == "shared" and model["kind"] in ("cox", "fine-gray")
        assert_close(result, answer, estimates=0.1 if shares_hazard else 0.05, errors=0.02)
