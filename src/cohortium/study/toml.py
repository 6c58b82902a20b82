"""Reading a TOML file into a checked model, with all its mistakes in one message."""

import difflib
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from cohortium.errors import StudyError

MAX_BYTES = 1_000_000
_MOST_MISTAKES = 30
# tomllib takes time and memory by the square of the number of parts in a dotted key.
_DEEP_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.){0,200}+"|'[^'\n]{0,200}+')[ \t]*+){32}""")
_REMEDIES = {
    "Cannot (overwrite|declare)": "This key or table stands twice. Keep one.",
    "[\u2018\u2019\u201c\u201d\u201e]": "Text needs straight double quotes, not a word processor's curly ones.",
    "[\u00a0\u202f\u200b\ufeff]": "The line holds an invisible character, such as a no-break space. Type it again.",
    "\r": "Save the file with Windows or Unix line ends.",
    "```": "Remove this line, which came with a copy from a web page.",
    "(?m)^[^=\n]*=.*\\\\": "Write a path with forward slashes, or between 'single quotes'.",
    "": "Write key = value. Text, and a key with spaces or accents, need straight double quotes; true is lower case.",
}
_EXPECTED = {
    "tuple_type": 'a list in square brackets, such as ["a", "b"]',
    "list_type": 'a list in square brackets, such as ["a", "b"]',
    "dict_type": "a table with keys of its own",
    "model_type": "a table with keys of its own",
    "string_type": "text in double quotes",
    "int_type": "a whole number, without quotes",
    "bool_type": "true or false, without quotes",
}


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
    too_deep = StudyError(f"{source} nests lists or tables too deeply.")
    if _DEEP_KEY.search(text):
        raise too_deep
    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise StudyError(f"{source} is not valid TOML: {error}.{_advice(text, str(error))}") from None
    except RecursionError:
        raise too_deep from None


def _advice(text: str, error: str) -> str:
    place = re.search(r"at line (\d+)", error)
    if not place:
        return " Look for a quotation mark or a bracket that is not closed."
    line = text.split("\n")[int(place[1]) - 1].removesuffix("\r")
    remedy = next(remedy for pattern, remedy in _REMEDIES.items() if re.search(pattern, f"{error}\n{line}"))
    return f"\n    {line.splitlines()[0] if line.strip() else '':.200}\n  {remedy}"


def validate(model: type[SectionT], content: Mapping[str, Any], source: str) -> SectionT:
    try:
        return model.model_validate(content)
    except ValidationError as error:
        mistakes = [_describe(mistake, model) for mistake in error.errors()[:_MOST_MISTAKES]]
        if error.error_count() > _MOST_MISTAKES:
            mistakes.append(f"there are {error.error_count() - _MOST_MISTAKES:,} more mistakes.")
        raise StudyError("\n".join(f"{source}: {mistake}" for mistake in mistakes)) from None


def load_model(path: Path, model: type[SectionT]) -> SectionT:
    return validate(model, read_toml(path), str(path))


def _describe(mistake: Mapping[str, Any], model: type[BaseModel]) -> str:
    key = ".".join(str(part) for part in mistake["loc"])
    if mistake["type"] == "extra_forbidden":
        return f'"{key:.200}" is not a known key. {_remedy_for_key(model, mistake["loc"])}'
    if mistake["type"] == "missing" and isinstance(mistake["loc"][-1], int):
        return f"{key.rpartition('.')[0]}: the list is too short. Add the value that it lacks."
    if mistake["type"] == "missing":
        return f'"{key}" is missing. Add it.'
    if mistake["type"] == "value_error":
        return (f"{key}: " if key else "") + str(mistake["ctx"]["error"])
    if mistake["type"] in ("too_long", "too_short"):
        return f"{key}: {mistake['msg'].replace(' after validation', '').replace('Tuple', 'List')}."
    rule = f"write {_EXPECTED[mistake['type']]}" if mistake["type"] in _EXPECTED else mistake["msg"]
    return f"{key}: {rule}, not {mistake['input']!r:.60}."


def _remedy_for_key(model: type[BaseModel], path: tuple[Any, ...]) -> str:
    """A key typed at the end of a file lands in whatever table comes last."""
    name = str(path[-1])[:200].lower()
    if name not in _keys(model, path[:-1]):
        if name in _keys(model, ()):
            return "It belongs at the top of the file, above the first [table]."
        for table in _keys(model, ()):
            if name in _keys(model, (table,)):
                return f"It belongs under [{table}]."
    close = difflib.get_close_matches(name, _keys(model, path[:-1]), 1)
    return f'Did you mean "{close[0]}"?' if close else "Remove it."


def _keys(model: Any, path: tuple[Any, ...]) -> list[str]:
    fields = getattr(model, "model_fields", {})
    if not path:
        return list(fields)
    return _keys(fields[path[0]].annotation, path[1:]) if path[0] in fields else []
