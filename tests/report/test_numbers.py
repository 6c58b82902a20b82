import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from report import made_up

from cohortium.analyses.result import Listing
from cohortium.inference.intervals import wald
from cohortium.report.numbers import MINUS, estimate_text, p_value
from cohortium.report.table import formatted


def row(*values):
    return dict(zip(("estimate", "conf_low", "conf_high"), values, strict=True))


@pytest.mark.parametrize(
    ("ratios", "text"),
    [
        ((1.523, 1.2, 1.934), "1.52 (1.20 to 1.93)"),
        ((1.00002, 1.00001, 1.00003), "1.000020 (1.000010 to 1.000030)"),
        ((0.004, 0.00051, 0.03), "0.0040 (0.00051 to 0.030)"),
        ((18.71, 1.84, 2577.6), "18.7 (1.84 to 2,578)"),
        ((3, 1e-20, 1e20), f"3.00 (1.0e{MINUS}20 to 1.0e20)"),
    ],
)
def test_ratios(ratios, text):
    assert estimate_text(row(*map(math.log, ratios)), is_ratio=True) == text


def test_limits_that_are_missing_or_too_large_are_infinite():
    assert estimate_text(row(1, 0, None), is_ratio=True) == "2.72 (1.00 to ∞)"
    assert estimate_text(row(0, -9000, 9000), is_ratio=True) == "1.00 (0 to ∞)"
    assert estimate_text(row(-0.0001, None, 1), is_ratio=False).count(f"{MINUS}∞") == 1


@given(st.floats(-10, 10), st.floats(-9, 9), st.booleans())
def test_rounding_moves_no_number_by_much_of_its_standard_error(statistic, log_error, is_ratio):
    error = min(10**log_error, 1) if is_ratio else 10**log_error
    exact = wald(statistic * error, error)
    text = estimate_text(exact, is_ratio).translate(str.maketrans({MINUS: "-", ",": "", "(": "", ")": ""}))
    read = [math.log(float(word)) if is_ratio else float(word) for word in text.split() if word != "to"]
    assert read == pytest.approx([exact[key] for key in row(0, 0, 0)], abs=0.8 * error)


def test_p_values():
    values = [1e-9, 0.001, 0.0496, 0.123, 0.995, None]
    assert list(map(p_value, values)) == ["<0.001", "0.001", "0.050", "0.12", ">0.99", ""]


def test_only_a_column_called_estimate_is_exponentiated():
    limits = {"std_error": 0.1, "conf_low": 0.3, "conf_high": 0.7}
    for key, header, text in [
        ("estimate", "Hazard ratio (95% CI)", "1.65 (1.35 to 2.01)"),
        ("site_sd", "Site SD (95% CI)", "0.50 (0.30 to 0.70)"),
        ("observed_rate", "Observed rate (95% CI)", "50.0% (30.0% to 70.0%)"),
    ]:
        table = formatted(Listing("", [{key: 0.5} | limits]), made_up.small())
        assert ([column.header for column in table.columns], table.rows) == ([header], [[text]])
