"""What `save` writes."""

import csv
import json
import math

import matplotlib
import openpyxl
import pytest
from matplotlib.image import imread
from report import made_up

from cohortium import CohortiumError, Result
from cohortium.analyses.result import Listing


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_every_figure_and_table_has_its_files(folder_of):
    figures = ("forest", "flowchart", "curves", "sites", "comparison")
    tables = ["estimates", *made_up.full().tables]
    assert set(contents(folder_of("full"))) == {
        "result.json",
        "report.html",
        "tables.xlsx",
        *(f"figures/{name}.{kind}" for name in figures for kind in ("svg", "png")),
        *(f"tables/{name}.csv" for name in tables),
    }
    assert openpyxl.load_workbook(folder_of("full") / "tables.xlsx").sheetnames == tables
    assert imread(folder_of("full") / "figures" / "forest.png").shape[1] == 7 * 300


def test_result_json_alone_gives_the_same_bytes_whatever_the_users_plot_settings(folder_of, tmp_path):
    with matplotlib.rc_context({"font.size": 30, "text.usetex": True, "savefig.bbox": "tight"}):
        assert Result.load(folder_of("full") / "result.json").save(tmp_path) == tmp_path / "report.html"
        assert matplotlib.rcParams["font.size"] == 30
    first, second = contents(folder_of("full")), contents(tmp_path)
    del first["tables.xlsx"], second["tables.xlsx"]  # A workbook records when it was made.
    assert first == second


def test_spreadsheets_keep_full_precision_and_add_the_ratios(folder_of):
    expected = made_up.small().estimates[1]
    row = csv_rows(folder_of("small") / "tables" / "estimates.csv")[1]
    assert {key: row[key] if key == "term" else float(row[key]) for key in expected} == expected
    assert float(row["ratio"]) == 0.5
    assert float(row["ratio_high"]) == math.exp(expected["conf_high"])
    header, _, cells, _ = openpyxl.load_workbook(folder_of("small") / "tables.xlsx")["estimates"].values
    assert list(header) == list(row)
    assert cells[1:6] == pytest.approx(list(expected.values())[1:], rel=1e-15)
    assert "ratio" not in csv_rows(folder_of("dollars") / "tables" / "estimates.csv")[0]


def test_a_users_text_stays_text_in_the_spreadsheets(folder_of):
    terms = [row["term"] for row in csv_rows(folder_of("awkward") / "tables" / "estimates.csv")]
    assert terms[: len(made_up.AWKWARD)] == [f"'{text}" if text[0] in "=@" else text for text in made_up.AWKWARD]
    book = openpyxl.load_workbook(folder_of("awkward") / "tables.xlsx")
    assert {cell.data_type for sheet in book for row in sheet for cell in row} == {"s", "n"}
    assert [cell.value for cell in book["estimates"]["B"][1:8]] == made_up.AWKWARD[:7]


def test_a_new_result_clears_the_last_ones_files_and_no_others(tmp_path):
    made_up.causes().save(tmp_path)
    (tmp_path / "tables" / "boston.csv").write_text("mine")
    made_up.small().save(tmp_path)
    names = {name for name in contents(tmp_path) if "/" in name}
    assert names == {"figures/forest.svg", "figures/forest.png", "tables/estimates.csv", "tables/boston.csv"}


def test_a_tables_name_cannot_leave_the_folder(tmp_path):
    made_up.small(tables={"../../out": Listing("Out", [{"a": 1}]), "empty": Listing("Empty", [])}).save(tmp_path / "in")
    assert all(name.startswith("in/") for name in contents(tmp_path))


def test_a_file_that_cannot_be_written_is_named_and_the_answer_is_kept(tmp_path):
    (tmp_path / "tables.xlsx").mkdir()
    with pytest.raises(CohortiumError, match=r"tables\.xlsx cannot be written .* Close it"):
        made_up.small().save(tmp_path)
    assert Result.load(tmp_path) == made_up.small()


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"estimates": [{"term": "age"}]}, "estimates.0.estimate"),
        ({"estimates": [made_up.UNKNOWN | {"term": "age", "estimate": "1.2"}]}, "estimates.0.estimate"),
        ({"n_rows": "many"}, "n_rows"),
        ({"study": {"model": None}}, "study.model"),
        ({"warnings": "one"}, "warnings"),
        ({"distance_to_pooled": math.nan}, "not finite"),
    ],
)
def test_a_damaged_result_is_refused(tmp_path, change, named):
    (tmp_path / "result.json").write_text(json.dumps(made_up.small().to_dict() | change))
    with pytest.raises(CohortiumError, match=rf"result\.json is damaged .*{named}"):
        Result.load(tmp_path)
