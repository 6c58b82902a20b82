"""Wald intervals and tests."""

import math
from typing import Any

Z_95 = 1.959963984540054


def wald(estimate: float, std_error: float, df: float | None = None) -> dict[str, Any]:
    """An estimate with its 95% interval and two-sided p-value: normal, or Student's t with `df`."""
    estimate, std_error = float(estimate), float(std_error)
    statistic = abs(estimate) / std_error
    if df is None:
        quantile, p_value = Z_95, math.erfc(statistic / math.sqrt(2))
    else:
        from scipy.special import stdtr, stdtrit

        quantile, p_value = float(stdtrit(df, 0.975)), float(2 * stdtr(df, -statistic))
    return {
        "estimate": estimate,
        "std_error": std_error,
        "conf_low": estimate - quantile * std_error,
        "conf_high": estimate + quantile * std_error,
        "p_value": p_value,
    }


def chi_square_test(statistic: float, df: int) -> dict[str, Any]:
    from scipy.special import chdtrc

    statistic = max(float(statistic), 0.0)
    return {"chi_square": statistic, "df": int(df), "p_value": float(chdtrc(df, statistic))}
