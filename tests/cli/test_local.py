"""demo, check, run and report, as a user types them."""

import json
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import cohortium
from cohortium import cli

STUDY = """\
name = "Überleben"
[model]
kind = "linear"
formula = "y ~ age + sex"
[levels]
sex = ["F", "M"]
"""
RANDOM = np.random.default_rng(3)
TABLE = pl.DataFrame(
    {
        "site": np.repeat(["a", "b", "c"], 60),
        "y": RANDOM.normal(size=180),
        "age": np.r_[np.nan, RANDOM.integers(20, 80, 179)],
        "sex": np.tile(["F", "M"], 90),
    }
)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command line beside study.toml and data.csv; returns what it printed where its exit code belongs."""
    monkeypatch.chdir(tmp_path)
    Path("study.toml").write_text(STUDY, encoding="utf-8")
    TABLE.write_csv("data.csv")

    def run(line, exit_code=0):
        monkeypatch.setattr(sys, "argv", ["cohortium", *line.split()])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        printed = capsys.readouterr()
        assert ended.value.code == exit_code, printed.err
        return printed.err if exit_code else printed.out

    return run


def result_in(folder):
    return json.loads(Path(folder, "result.json").read_text())


def test_version_and_help(command):
    assert command("--version") == f"cohortium {version('cohortium')}\n"
    overview = command("--help")
    for name in ("demo", "init", "check", "run", "keygen", "respond", "combine", "status", "extract", "report"):
        assert f"\n  {name} " in overview
        assert f"Examples:\n    cohortium {name}" in command(f"{name} --help")


def test_run_then_report(command):
    printed = command("run study.toml data.csv --out out")
    rows = TABLE.drop_nans()
    x = np.column_stack([np.ones(179), rows["age"], rows["sex"] == "M"])
    expected = np.linalg.lstsq(x, rows["y"].to_numpy())[0]
    np.testing.assert_allclose([row["estimate"] for row in result_in("out")["estimates"]], expected, rtol=1e-8)
    assert result_in("out")["dropped"] == {"age": 1}
    assert str(Path("out", "report.html")) in printed

    Path("out/report.html").unlink()
    command("report out/result.json")
    assert Path("out/report.html").exists()

    Path("out/older.json").write_text(json.dumps(result_in("out") | {"n_rows": 100}))
    command("report out/older.json")
    assert (result_in("out")["n_rows"], result_in("out/older-report")["n_rows"]) == (179, 100)


def test_one_file_for_each_site(command):
    a, b, c = TABLE.drop("site").iter_slices(60)
    a.write_csv("a.csv", separator=";", decimal_comma=True)
    b.write_parquet("b.parquet")
    c.write_excel("c.xlsx")
    command("run study.toml c.xlsx a.csv b.parquet --out out")
    whole = cohortium.fit("study.toml", TABLE)
    assert result_in("out")["n_sites"] == 3
    assert result_in("out")["estimates"] == [pytest.approx(row) for row in whole.estimates]


def test_check_describes_and_writes_nothing(command):
    printed = command("check study.toml data.csv")
    assert "179 at 3 sites; 1 left out" in printed
    assert "F (89), M (90)" in printed
    assert sorted(path.name for path in Path().iterdir()) == ["data.csv", "study.toml"]
    Path("site.toml").write_text('data = "data.csv"')
    assert command("check study.toml") == printed
    Path("site.toml").rename("boston.toml")
    assert command("check study.toml --settings boston.toml") == printed


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("check study.toml bad.csv", 'bad.csv: column "sex" has 180 values that the study does not declare'),
        ("check study.toml", "Give DATA"),
        ("check data.csv study.toml", "data.csv is not valid TOML"),
        ("run study.toml absent.csv --out out", "absent.csv cannot be read"),
        ("run study.toml data.csv data.csv --out out", "Give each file once"),
        ("run study.toml data.csv --out data.csv/out", "data.csv is a file"),
        ("run study.toml data.csv --external data.csv --out out", 'kind "twin"'),
        ("report data.csv", "is not a result.json"),
        ("report out", "cannot be read"),
        ("demo lung", "Choose from dementia"),
        ("demo --out .", "would be replaced"),
    ],
)
def test_a_mistake_is_a_message(command, line, expected):
    TABLE.with_columns(sex=pl.lit("X")).write_csv("bad.csv")
    assert expected in command(line, exit_code=1)
    assert not Path("out").exists()
    assert Path("study.toml").read_text(encoding="utf-8") == STUDY


def test_a_study_file_cannot_steer_the_terminal(command):
    Path("study.toml").write_text('"\\u001b[2J" = 1\n' + STUDY, encoding="utf-8")
    assert '"\\x1b[2J" is not a known key' in command("check study.toml data.csv", exit_code=1)


def test_the_demo_can_be_run_again_from_its_files(command):
    command("demo")
    folder = Path("cohortium-demo", "dementia")
    result = result_in(folder)
    assert {row["estimator"] for row in result["tables"]["comparison"]["rows"]} == {"auto", "meta", "pooled"}
    assert (folder / "report.html").exists()
    assert cohortium.fit(folder / "study.toml", folder / "data.csv").estimates == result["estimates"]


def test_a_small_command_imports_nothing_heavy_and_prints_in_any_locale(command):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "cohortium", "check", "study.toml", "data.csv"],
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert "\\xdcberleben" in done.stdout
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "polars" in imported
    assert not imported & {"scipy", "matplotlib", "sklearn", "pandas", "rich", "duckdb", "sqlglot", "fastexcel"}
