"""A result as a Python user holds it."""

from os import PathLike
from pathlib import Path

from cohortium.analyses import result
from cohortium.files import write_atomically


class Result(result.Result):
    def save(self, folder: str | PathLike[str]) -> None:
        write_atomically(Path(folder) / "result.json", self.to_json().encode())
