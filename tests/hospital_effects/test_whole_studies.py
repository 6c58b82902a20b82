"""Through the exchange, with masks, and on to the report."""

import polars as pl
import pytest
from hospital_effects.studies import DISPARITY, patients, study
from network.federation import Federation

from cohortium import Result, Study, fit
from cohortium.demos import load_demo
from cohortium.report import figures, render
from cohortium.report.plot import NARROW, WIDE


@pytest.mark.parametrize("estimator", ["auto", "published"])
def test_the_network_gives_what_fit_gives_and_each_site_its_own_row(tmp_path, monkeypatch, estimator):
    monkeypatch.setattr(Result, "save", lambda result, folder: None)
    table = patients(0, 5, 1600).with_columns(year=2010 + pl.int_range(pl.len()) % 2)
    network = Federation(
        tmp_path,
        model={"kind": "hospital-effects", "formula": "event ~ x1 + x3", "estimator": estimator},
        tables={site: rows for (site,), rows in table.group_by("site")},
        by="year",
        levels={"year": [2010, 2011]},
        disparity=DISPARITY,
        privacy={"site_results": True},
    )
    network.options = {"consent": ["hospital-intercepts"] * (estimator == "published")}
    result, expected = network.finish(), network.rehearsed()
    assert result.tables["disparity"].rows == [pytest.approx(row) for row in expected.tables["disparity"].rows]
    site = table["site"].mode()[0]
    rows = [pytest.approx(row) for row in expected.tables["hospital_effects"].rows if row["site"] == site]
    assert len(rows) == 2
    assert network.respond(site).own == rows


def test_the_demo():
    demo = load_demo("disparity")
    result = fit(Study.from_toml(demo.study), pl.DataFrame(demo.table))
    assert (result.n_sites, result.n_rows) == (201, 35_497)
    assert [row["conf_low"] > 0 for row in result.tables["disparity"].rows] == [True] * 4
    assert "for 2011" in figures.headline(result)
    observed, counterfactual = render.figure_of(figures.plots(result)[0].draw, WIDE).axes[0].lines
    assert list(observed.get_ydata()) == [row["observed_rate"] for row in result.details["disparity"]]
    assert list(counterfactual.get_ydata()) == [row["counterfactual_rate"] for row in result.details["disparity"]]


@pytest.mark.parametrize(
    ("options", "names", "words"),
    [
        ({}, ["disparity", "forest"], "per 10,000"),
        ({"model": {"estimator": "published"}}, ["disparity", "hospitals", "forest"], "would have been"),
        ({"disparity": None, "privacy": {"site_results": True}}, ["hospitals", "forest"], "median odds ratio"),
        ({"disparity": None, "formula": "event ~ 1", "by": "x3", "levels": {"x3": [0, 1]}}, ["forest"], "between"),
    ],
)
def test_figures_and_headline_from_the_stored_result(tmp_path, options, names, words):
    table = patients().with_columns(site="$a_{" + pl.col("site") + " & a hospital with a very long name$")
    (tmp_path / "result.json").write_text(fit(study(**options), table).to_json())
    result = Result.load(tmp_path)
    assert result.figures == names
    assert words in figures.headline(result)
    with render.drawing():
        for plot in figures.plots(result)[:-1]:
            render.figure_of(plot.draw, NARROW).draw_without_rendering()
