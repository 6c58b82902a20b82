"""`site.toml`: what a hospital would otherwise type with every command."""

import os
import re
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import Field, StrictInt, field_validator

from cohortium.errors import StudyError
from cohortium.study.toml import Section, load_model

DEFAULT_FILE = Path("site.toml")
_PATHS = ("key", "ledger", "data", "exchange", "database")
_ADDRESS = re.compile(r"[\w+]{2,}:")  # One letter is a drive.

Value = TypeVar("Value")


class Settings(Section):
    """An argument of a command wins over its setting. Paths are relative to the file."""

    format: Literal[1] = 1
    name: str | None = None
    """The site's name under the study's `[sites]`."""
    key: str | None = None
    ledger: str | None = None
    data: str | None = None
    exchange: str | None = None
    exchange_options: dict[str, Any] = Field(default_factory=dict)
    """Passed to fsspec, such as `key_filename` for SFTP or `endpoint_url` for S3."""
    database: str | None = None
    """A path, or a URL that may hold a password."""
    database_schema: str | None = Field(default=None, alias="schema")
    vocabulary_schema: str | None = None
    min_cell: StrictInt = Field(default=0, ge=0, le=1_000_000)
    """The site's own floor, which wins over a lower one in the study."""

    @field_validator(*_PATHS)
    @classmethod
    def _from_home(cls, text: str) -> str:
        if re.search(r"[\x00-\x1f]", text):  # TOML reads the \n of "C:\new" as a line end.
            raise ValueError("write a path with forward slashes, or between 'single quotes'.")
        return os.path.expanduser(text)  # noqa: PTH111 (Path's raises for an unknown user, and rewrites a URL)

    @field_validator("exchange_options")
    @classmethod
    def _holds_no_setting(cls, options: dict[str, Any]) -> dict[str, Any]:
        """A floor typed at the end of the file would land here, and be lost. S3 has a `key` of its own."""
        for name in options:
            if name != "key" and name.lower() in ("schema", *cls.model_fields):
                raise ValueError(f'"{name}" belongs at the top of the file, above the first [table].')
        return options


def load_settings(path: str | PathLike[str] | None = None) -> Settings:
    """Without a path, `site.toml` in the working folder if there is one."""
    if path is None and not DEFAULT_FILE.exists():
        return Settings.model_construct()
    file = Path(path or DEFAULT_FILE)
    settings = load_model(file, Settings)
    paths = {name: value for name in _PATHS if (value := getattr(settings, name)) and not _ADDRESS.match(value)}
    return settings.model_copy(update={name: str(file.parent / path) for name, path in paths.items()})


def required(given: Value | None, setting: str | None, argument: str, key: str) -> Value | str:
    """For example `required(database, settings.database, "--database URL", "database")`."""
    if given is not None:
        return given
    if setting is None:
        raise StudyError(f'Give {argument}, or set {key} = "..." in {DEFAULT_FILE}.')
    return setting
