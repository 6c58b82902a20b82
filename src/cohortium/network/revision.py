"""The study file of the next revision."""

from collections.abc import Collection
from pathlib import Path

import tomlkit

from cohortium.errors import StudyError
from cohortium.network.roster import Roster
from cohortium.study import Study
from cohortium.tables.spelling import quoted


def next_revision(path: Path, roster: Roster, drop: Collection[str], out: Path | None) -> tuple[Path, bytes]:
    """Where the new file goes, and its content, with the comments and layout of the old one."""
    revision = roster.study.revision + 1
    out = out or path.with_name(f"{path.stem.removesuffix(f'-revision-{revision - 1}')}-revision-{revision}.toml")
    if unknown := [quoted(site) for site in drop if site not in roster.sites]:
        raise StudyError(f"{path} does not list {', '.join(unknown)} under [sites]. It has: {', '.join(roster.sites)}.")
    document = tomlkit.parse(path.read_text("utf-8-sig"))
    document["revision"] = revision
    for site in set(drop):
        del document["sites"][site]
    text = tomlkit.dumps(document)
    Roster(Study.from_toml(text, str(out)), str(out))
    if out.exists() and out.read_bytes() != text.encode():
        raise StudyError(f"{out} exists and is not overwritten. Use it, or name another file with --out.")
    return out, text.encode()
