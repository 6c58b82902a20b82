"""Figures put each number where their axes say it is."""

import math
from itertools import pairwise

import numpy as np
import polars
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from matplotlib.text import Text
from report import made_up

from cohortium import Result
from cohortium.inference.intervals import wald
from cohortium.report import render, style
from cohortium.report.figures import plots
from cohortium.report.forest import MOST_ENTRIES
from cohortium.report.quick_label import Label
from cohortium.report.text import fit_text, text_width


@pytest.fixture(autouse=True)
def no_windows():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def points(figure, marker):
    return np.concatenate([line.get_xydata() for line in figure.axes[0].lines if line.get_marker() == marker])


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


def test_a_forest_puts_ratios_on_a_log_axis_beside_their_labels():
    figure = made_up.small().plot()
    assert pyplot.gcf() is figure
    axes = figure.axes[0]
    ticks = {label.get_text(): label.get_position()[0] for label in axes.get_xticklabels()}
    assert ticks["1"] == 0
    assert points(figure, "s")[1:, 0] == pytest.approx([ticks["0.5"], ticks["2"]])
    assert ticks["0.5"] == pytest.approx(-ticks["2"])
    heights = {text.get_text(): text.get_position()[1] * figure.bbox.height for text in figure.findobj(Label)}
    height = axes.transData.transform(points(figure, "s")[1])[1]
    assert heights["sex (M vs F)"] == heights["0.50 (0.34 to 0.74)"] == pytest.approx(height, abs=figure.dpi * 0.05)
    ends = points(figure, "None")[:, 0]
    assert {row[end] for row in made_up.small().estimates for end in ("conf_low", "conf_high")} <= set(ends)


def test_an_endless_interval_gets_arrows_and_squashes_nothing():
    result = made_up.eighty_terms()
    figure = result.plot()
    assert len(points(figure, "s")) == 80
    assert len(points(figure, "<")) == len(points(figure, ">")) == 1
    assert np.ptp(figure.axes[0].get_xlim()) < 8
    assert "An arrow" in plots(result)[0].caption


def test_the_pieces_of_a_long_forest_hold_each_term_once_on_one_scale():
    with render.drawing():
        pieces = [render.figure_of(draw) for draw in plots(made_up.eighty_terms())[0].pages]
    labels = [text for piece in pieces for text in texts(piece) if text.startswith("diagnosis")]
    assert labels == [f"diagnosis {index}" for index in range(79)]
    assert len({(piece.axes[0].get_xlim(), piece.axes[0].get_position().x0) for piece in pieces}) == 1


def test_a_forest_past_the_limit_says_what_it_leaves_out():
    result = made_up.small(estimates=made_up.rows_for([f"x{index}" for index in range(1000)]))
    assert f"first {MOST_ENTRIES} of 1,000" in plots(result)[0].caption


@pytest.mark.parametrize(
    ("estimate", "error", "is_ratio"),
    [(-2.3e11, 2.4e11, False), (1e15, 1, False), (1e-11, 1e-12, True), (900, 900, True)],
)
def test_extreme_numbers_leave_room_for_the_plot_on_a_phone(estimate, error, is_ratio):
    result = made_up.small(estimates=[{"term": "income"} | wald(estimate, error)], is_ratio=is_ratio)
    assert result.plot(width=3.5).axes[0].get_position().width > 0.25


def test_causes_differ_in_shape_as_well_as_colour():
    result = made_up.causes()
    for marker, cause in (("s", 1), ("o", 2)):
        expected = [row["estimate"] for row in result.estimates if row["cause"] == cause]
        assert points(result.plot(), marker)[:, 0].tolist() == expected


def test_an_intercept_is_drawn_only_when_it_is_all_there_is():
    assert "Intercept" not in texts(made_up.dollars().plot())
    assert "Intercept" in texts(made_up.small(estimates=[{"term": "Intercept"} | wald(-2, 0.1)]).plot())


def test_a_real_curve_has_its_numbers_at_risk_at_round_times(folder_of):
    folder = folder_of("dementia")
    figure = Result.load(folder).plot("curves")
    ticks = figure.axes[0].get_xticks().tolist()
    assert ticks == list(range(0, 1801, 200))
    days = polars.read_csv(folder / "data.csv")["days"]
    assert {f"{(days >= tick).sum():,}" for tick in ticks} <= set(texts(figure))


def test_curves_show_the_table_and_its_numbers_at_risk():
    result = made_up.full()
    figure = result.plot("curves")
    rows = result.tables["curves"].rows
    assert figure.axes[0].lines[0].get_xydata().tolist() == [[0, 1], *([r["time"], r["survival"]] for r in rows)]
    assert {"9,824", "<5"} <= set(texts(figure))
    assert made_up.strata().figures == ["forest", "curves", "curves-2"]


@given(st.floats(-40, 0), st.floats(-9, 2))
def test_a_ratio_axis_has_true_labels_at_any_scale(low, log_length):
    low, high = low * 10**log_length / 40, (low / 40 + 1) * 10**log_length
    with render.drawing():
        axis = style.canvas(4, 1).add_subplot().xaxis
        style.ratio_axis(axis, low, high)
        labels = [
            float(label.get_text().replace(",", "").replace("\N{MINUS SIGN}", "-")) for label in axis.get_ticklabels()
        ]
    assert 1 in labels
    assert all(left < right for left, right in pairwise(labels))
    assert [math.log(label) for label in labels] == pytest.approx(axis.get_ticklocs(), abs=(high - low) / 200)


@given(st.text("abW_:[] é漢", max_size=200), st.floats(0.6, 4))
def test_wrapped_text_fits_and_marks_what_it_drops(text, inches):
    lines = fit_text(text, inches, 9).split("\n")
    assert len(lines) <= 3
    assert all(text_width(line, 9) <= inches for line in lines)
    assert "…" in lines[-1] or "".join("".join(lines).split()) == "".join(text.split())
