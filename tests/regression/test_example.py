import shutil
import subprocess
import sys
from pathlib import Path

from regression.cases import answers
from regression.measures import assert_as_promised

import cohortium


def test_the_lung_example_gives_r_s_answer(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[2] / "examples" / "lung", tmp_path / "lung")
    subprocess.run([sys.executable, folder / "fetch.py"], check=True)
    result = cohortium.fit(folder / "study.toml", folder / "lung.csv")
    assert_as_promised(result, answers()["cox_lung_per_site"])
    assert (result.n_sites, result.dropped) == (18, {"ecog": 1})
