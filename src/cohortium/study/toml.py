"""Reading a TOML file into a checked model, with all its mistakes in one message."""

import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from cohortium.errors import StudyError

MAX_BYTES = 1_000_000


class Section(BaseModel):
    """A table of a TOML file. An unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


SectionT = TypeVar("SectionT", bound=BaseModel)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise StudyError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    if len(content) > MAX_BYTES:
        raise StudyError(f"{path} is over the limit of {MAX_BYTES:,} bytes. Is it a table, not a TOML file?")
    try:
        return parse_toml(content.decode("utf-8-sig"), str(path))
    except UnicodeDecodeError:
        raise StudyError(f"{path} is not UTF-8 text, which TOML requires. Save it as UTF-8.") from None


def parse_toml(text: str, source: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise StudyError(f"{source} is not valid TOML: {error}. Text needs straight double quotes.") from None
    except RecursionError:
        raise StudyError(f"{source} nests lists or tables too deeply.") from None


def validate(model: type[SectionT], content: Mapping[str, Any], source: str) -> SectionT:
    try:
        return model.model_validate(content)
    except ValidationError as error:
        mistakes = [_describe(mistake, model) for mistake in error.errors()]
        raise StudyError("\n".join(f"{source}: {mistake}" for mistake in mistakes)) from None


def load_model(path: Path, model: type[SectionT]) -> SectionT:
    return validate(model, read_toml(path), str(path))


def _describe(mistake: Mapping[str, Any], model: type[BaseModel]) -> str:
    key = ".".join(str(part) for part in mistake["loc"])
    if mistake["type"] == "extra_forbidden":
        close = difflib.get_close_matches(str(mistake["loc"][-1]).lower(), _keys(model, mistake["loc"][:-1]), 1)
        return f'"{key}" is not a known key. ' + (f'Did you mean "{close[0]}"?' if close else "Remove it.")
    if mistake["type"] == "missing":
        return f'"{key}" is missing. Add it.'
    if mistake["type"] == "value_error":
        return (f"{key}: " if key else "") + str(mistake["ctx"]["error"])
    return f"{key}: {mistake['msg']}, not {mistake['input']!r:.60}."


def _keys(model: Any, path: tuple[Any, ...]) -> list[str]:
    fields = getattr(model, "model_fields", {})
    if not path:
        return list(fields)
    return _keys(fields[path[0]].annotation, path[1:]) if path[0] in fields else []
