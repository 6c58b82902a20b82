"""What a site is told before anything leaves, in words for a privacy officer."""

import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from cohortium.analyses.cells import PATIENTS_PER_PARAMETER
from cohortium.analyses.protocol import Setting, Sums
from cohortium.errors import printable
from cohortium.network.differences import Earlier, roster_change, rows_changed
from cohortium.network.fingerprint import Fingerprint
from cohortium.network.messages import SHORT_HASH
from cohortium.network.roster import Roster
from cohortium.tables import Design

_WIDTH = 100
_MOST_SITES_NAMED = 30


@dataclass(frozen=True)
class Review:
    site: str
    round: int
    text: str
    consents: dict[str, str]
    """Disclosures beyond network totals: a short name, and the risk in words."""


def describe_study(roster: Roster, design: Design, round: int, exchange: str) -> str:
    study, sites = roster.study, list(roster.sites)
    named = ", ".join(sites[:_MOST_SITES_NAMED]) + (" and others" if len(sites) > _MOST_SITES_NAMED else "")
    left_out = f", after leaving out {design.n_dropped:,} with a missing value" if design.n_dropped else ""
    return _section(
        f'Site "{design.site}" is about to answer round {round}',
        [
            f'Study: "{study.name}", revision {study.revision}, fingerprint {roster.hash[:SHORT_HASH]}.',
            f"Model: {study.model.kind}, {' '.join(study.model.formula.split())}",
            f"Columns used: {', '.join(column.name for column in study.columns)}.",
            f"Rows used: {design.n_rows:,}{left_out}. No row is sent.",
            f"Taking part ({len(sites)}): {named}.",
            f"The file goes to {exchange}.",
        ],
    )


def describe_sums(sums: Sums, setting: Setting, roster: Roster) -> list[str]:
    others = len(setting.sites) - 1
    rule = (
        f"at least {setting.min_cell} patients, and {PATIENTS_PER_PARAMETER} for each quantity estimated. Counts of "
        "patients, which come first so that this can be checked, may be smaller."
    )
    if setting.masked:
        readers = [
            f"These numbers are masked. The coordinator can read only their total with those of the {others} other "
            "sites, unless all of those sites help it.",
            f"A total of patients' values must rest on {rule}",
        ]
    else:
        readers = [
            "With fewer than three sites there are no masks: the coordinator can read this site's numbers.",
            f"A sum of this site's patients' values must rest on {rule}",
        ]
    if hosts := [site for site, key in roster.sites.items() if key == roster.coordinator]:
        readers.append(f'The coordinator is also site "{hosts[0]}", and can take that site out of a total.')
    readers.append(
        "The file is encrypted to the coordinator. Its requests, which hold network totals, and the result can be "
        "read by anyone with access to the exchange."
    )
    sections = [_section("What will leave, summed over this site's patients", _items(sums, sums.summed))]
    if sums.own:
        sections.append(_section("What will leave unmasked, as this site's own numbers", _items(sums, sums.own)))
    return [*sections, _section("Who can read it", readers)]


def describe_earlier(versions: list[Earlier], roster: Roster, data: Fingerprint) -> list[str]:
    lines = []
    for earlier in versions:
        rows = rows_changed(earlier, data)
        table = "other columns" if rows is None else f"at least {rows:,} rows added or removed" if rows else "the same"
        lines.append(
            f"This site answered revision {earlier.revision} (fingerprint {earlier.study[:SHORT_HASH]}) up to round "
            f"{earlier.last_round}. Sites since then: {roster_change(earlier, roster) or 'the same'}. "
            f"This site's table: {table}."
        )
    if not lines and roster.study.revision == 1:
        return []
    lines.append(
        "This revision starts afresh. If the coordinator has read an earlier total, the two totals differ by "
        "somebody's data: a site that joined or left, or patients whose rows changed. It can work out that difference."
    )
    return [_section("This is a new revision", lines)]


def describe_consents(consents: Mapping[str, str]) -> list[str]:
    lines = [f"{name}: {risk}" for name, risk in consents.items()]
    return [_section("This needs the site's consent", lines)] if lines else []


def describe_watch() -> str:
    return _section(
        "Later rounds",
        [
            "Approving this also approves the later rounds of this revision, which will be answered from the same "
            "table without asking. Each is printed here and entered in the ledger."
        ],
    )


def _items(sums: Sums, arrays: Mapping) -> list[str]:
    sizes: dict[str, int] = {}
    for name, values in arrays.items():
        sizes[sums.meanings[name]] = sizes.get(sums.meanings[name], 0) + values.size
    return [f"{words.rstrip('.')} ({size:,} number{'s' * (size != 1)})." for words, size in sizes.items() if size]


def _section(title: str, lines: Iterable[str]) -> str:
    wrapper = textwrap.TextWrapper(_WIDTH, "  - ", "    ", break_long_words=False, break_on_hyphens=False)
    return "\n".join([title, *(wrapper.fill(printable(line)) for line in lines)])
