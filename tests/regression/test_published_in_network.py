"""The surrogates through signed, masked messages, with two sites too small to stand alone."""

import polars as pl
import pytest
from network.federation import COX, LOGISTIC, Federation, patients


@pytest.mark.parametrize(
    "model",
    [COX | {"baseline": "shared"}, COX | {"kind": "fine-gray"}, LOGISTIC | {"firth": True, "lead": "denver"}],
    ids=["ODAC", "ODACoRH", "firth"],
)
def test_the_network_gives_the_result_of_run(tmp_path, model):
    few = patients(3, 200)
    tables = {
        "boston": patients(1),
        "denver": patients(2),
        "miami": pl.concat([few.filter(sex="F").head(30), few.filter(sex="M").head(3)]),
        "tulsa": pl.concat([few.filter(sex="F").tail(3), few.filter(sex="M").tail(30)]),
    }
    network = Federation(tmp_path, model=model | {"estimator": "published"}, tables=tables, ranges={"time": [0, 600]})
    result = network.finish(consent=["per-time-sums"] if model.get("baseline") else [])
    assert result.n_rows == 306
    assert "miami, tulsa" in result.notes[0]
