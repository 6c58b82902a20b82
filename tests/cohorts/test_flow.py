"""The pinned definition, and the counts after each criterion."""

import json
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cohortium
from cohortium.analyses.flow import blurred, flow_sums, flow_table, site_flow
from cohortium.analyses.protocol import Setting, Total
from cohortium.errors import DataError
from cohortium.tables import load_site
from cohortium.tables.provenance import MAX_STEPS, Provenance, write_table

HASH = "ab" * 32
NAMES = ["Everyone", "Âge ≥ 65 <b>$x$</b>", "No history"]
STUDY = cohortium.Study.from_toml(f'name = "s"\ncohort = "{HASH}"\nmodel = {{ kind = "linear", formula = "y ~ x" }}')


def table(path, counts, names=NAMES, definition=HASH, missing=0):
    x, y = np.random.default_rng(counts).normal(size=(2, counts[-1]))
    frame = pl.DataFrame({"x": [None] * missing + list(x[missing:]), "y": y})
    write_table(frame, path, Provenance(definition, list(zip(names, counts, strict=True))))
    return path


def network(tmp_path, *sites, **options):
    return {str(n): table(tmp_path / f"{n}.parquet", counts, **options) for n, counts in enumerate(sites)}


def summed(paths, floors=(5, 5, 5)):
    sums = {
        site: flow_sums(load_site(STUDY, path, site), Setting(STUDY, list(paths), floor))
        for (site, path), floor in zip(paths.items(), floors, strict=False)
    }
    return sums, flow_table(Total.of(sums), Setting(STUDY, list(paths), 5)).rows


def test_the_network_adds_its_counts(tmp_path):
    result = cohortium.fit(STUDY, network(tmp_path, (100, 50, 48), (90, 40, 38), (30, 29, 28), missing=2))
    assert result.tables["cohort_flow"].rows == [
        {"step": NAMES[0], "patients": 220, "excluded": None},
        {"step": NAMES[1], "patients": 119, "excluded": 101},
        {"step": NAMES[2], "patients": 114, "excluded": 5},
        {"step": "With every value that the model needs", "patients": 108, "excluded": 6},
    ]
    assert result.n_rows == 108


def test_a_small_loss_is_hidden_in_the_whole_result(tmp_path):
    result = cohortium.fit(STUDY, network(tmp_path, (1000, 503, 501), (900, 400, 400), (300, 290, 289)))
    assert [(row["patients"], row["excluded"]) for row in result.tables["cohort_flow"].rows] == [
        (2200, None),
        ("1,191 to 1,194", "1,006 to 1,009"),
        (1190, "<5"),
    ]
    assert " 1193," not in json.dumps(result.to_dict())


@pytest.mark.parametrize(("floor", "shown"), [(5, 127), (11, "121 to 130"), (40, "121 to 159")])
def test_a_sites_higher_floor_wins(tmp_path, floor, shown):
    _, rows = summed(network(tmp_path, (500, 47, 40), (500, 40, 40), (500, 40, 40)), (5, floor, 5))
    assert rows[1]["patients"] == shown


def test_without_masks_a_site_hides_its_own_small_losses(tmp_path):
    messages = [summed(network(tmp_path, (100, left, 50), (90, 60, 40)))[0]["0"].summed for left in (51, 54)]
    assert all(np.array_equal(messages[0][name], messages[1][name]) for name in messages[0])
    assert [row["patients"] for row in summed(network(tmp_path, (100, 52, 50), (90, 60, 40)))[1]] == [
        190,
        "111 to 114",
        90,
    ]


@given(st.lists(st.integers(0, 12), min_size=1, max_size=12), st.integers(1, 11))
def test_no_two_exact_counts_differ_by_a_small_cell(losses, min_cell):
    counts = np.cumsum(losses)[::-1].tolist()
    bounds = blurred(counts, min_cell)
    assert all(fewest <= count <= most for count, (fewest, most) in zip(counts, bounds, strict=True))
    rows = site_flow([("step", count) for count in counts], min_cell).rows
    if min_cell > 2:  # Below that, "fewer than min_cell" is itself exact.
        exact = [row["patients"] for row in rows if isinstance(row["patients"], int)]
        assert not any(0 < a - b < min_cell for a, b in combinations([*exact, 0], 2))
    assert not any(isinstance(value, int) and 0 < value < min_cell for row in rows for value in row.values())


def test_many_long_names_are_cut_to_fit(tmp_path):
    names = [f"{n} {'é' * 200}" for n in range(MAX_STEPS)]
    _, rows = summed(network(tmp_path, *[list(range(1000, 1000 - 10 * MAX_STEPS, -10))] * 3, names=names))
    assert [row["step"].split()[0] for row in rows] == [str(n) for n in range(MAX_STEPS)]


def test_a_pinned_study_takes_only_tables_from_its_definition(tmp_path):
    good = table(tmp_path / "good.parquet", (30, 20, 20))
    pyarrow.parquet.write_table(pyarrow.parquet.read_table(good).slice(1), tmp_path / "cut.parquet")
    with pytest.raises(DataError, match=f"came from the cohort definition {'cd' * 32}, but the study pins {HASH}"):
        cohortium.fit(STUDY, table(tmp_path / "other.parquet", (30, 20, 20), definition="cd" * 32))
    for unproven in (table(tmp_path / "a.csv", (30, 20, 20)), pl.read_parquet(good), tmp_path / "cut.parquet"):
        with pytest.raises(DataError, match="does not say which cohort definition"):
            cohortium.fit(STUDY, unproven)


def test_csv_holds_no_formula(tmp_path):
    write_table(pl.DataFrame({"band": ["-5 to <-1.5", "<0"]}), tmp_path / "fine.csv", Provenance(HASH, []))
    for frame in (pl.DataFrame({"level": ["=1+1"]}), pl.DataFrame({"-cmd|x": [1]})):
        with pytest.raises(DataError, match="as a formula"):
            write_table(frame, tmp_path / "table.csv", Provenance(HASH, []))
    assert [path.name for path in tmp_path.iterdir()] == ["fine.csv"]


def test_a_flowchart_keeps_labels_as_text(tmp_path):
    cohortium.save_flowchart(list(zip(NAMES, (1200, 1003, 1000), strict=True)), tmp_path / "flow.svg")
    texts = {element.text for element in ElementTree.parse(tmp_path / "flow.svg").iter()}
    assert {*NAMES, "n = 1,200", "n = 1,001 to 1,004", "Excluded: 196 to 199", "Excluded: <5"} <= texts
