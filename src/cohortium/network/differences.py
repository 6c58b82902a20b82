"""Two revisions' totals can be subtracted. These checks keep the difference from resting on a few patients."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cohortium.analyses.cells import fewest_patients, is_small
from cohortium.analyses.marks import Marks, Members
from cohortium.errors import ExchangeError
from cohortium.network.exchange import Exchange
from cohortium.network.fingerprint import Fingerprint
from cohortium.network.keys import PrivateKey
from cohortium.network.ledger import Entry
from cohortium.network.messages import label_of
from cohortium.network.roster import Roster
from cohortium.study import Study
from cohortium.tables import Design

SMALL_DIFFERENCE = "small-difference"

# Round 1 is built to be safe on its own. From round 2 on, every site sums over all its patients at one point.
FIRST_EXACT_ROUND = 2


@dataclass(frozen=True)
class Earlier:
    """Another version of the study, which this party has taken part in."""

    revision: int
    study: str
    last_round: int
    facts: dict


def earlier_versions(entries: Sequence[Entry], roster: Roster) -> list[Earlier]:
    versions: dict[str, Earlier] = {}
    for entry in entries:
        if entry.study != roster.hash and entry.facts:
            known = versions.get(entry.study)
            facts = entry.facts | (known.facts if known else {})
            versions[entry.study] = Earlier(entry.revision, entry.study, entry.round, facts)
    return list(versions.values())


def roster_change(earlier: Earlier, roster: Roster) -> str:
    """In words; empty if the sites are the same."""
    before, now = earlier.facts["sites"], roster.study.sites
    changes = {
        "without": [site for site in before if site not in now],
        "now with": [site for site in now if site not in before],
        "a new key for": [site for site in now if before.get(site, now[site]) != now[site]],
    }
    return "; ".join(f"{change} {', '.join(sorted(sites))}" for change, sites in changes.items() if sites)


def rows_changed(earlier: Earlier, fingerprint: Fingerprint) -> int | None:
    return fingerprint.rows_changed(Fingerprint(**earlier.facts["data"]))


def check_new_revision(earlier: Earlier, roster: Roster, site: str, data: Fingerprint, exchange: Exchange) -> None:
    """A copy that only this site had was a slip, and may be mended. One that others answered too was the study."""
    change = roster_change(earlier, roster) or ("other patients or values" if rows_changed(earlier, data) else "")
    if earlier.revision != roster.study.revision or not change:
        return
    labels = filter(None, map(label_of, exchange.files))
    if earlier.last_round > 1 or any(earlier.study.startswith(label.study) and label.site != site for label in labels):
        raise needs_revision(f'Site "{site}" has already answered', earlier, change)


def needs_revision(who_did: str, earlier: Earlier, change: str) -> ExchangeError:
    return ExchangeError(
        f"{who_did} revision {earlier.revision} of this study, and this copy has the same number but differs "
        f"({change}). Such a change needs a new revision: the coordinator runs `cohortium revise` on the earlier "
        "study file, and sends the new one to every site."
    )


def small_change(earlier: Earlier, data: Fingerprint, n_terms: int, min_cell: int) -> str | None:
    """The risk in words, if a site's table differs from an earlier revision's by a few patients."""
    fewest = fewest_patients(n_terms + 1, min_cell)
    if earlier.last_round < FIRST_EXACT_ROUND or not 0 < (rows_changed(earlier, data) or 0) < fewest:
        return None
    return (
        f"The data used differ from those of revision {earlier.revision} in fewer than {fewest} rows, through changed "
        "data or a column with missing values. By subtracting the two totals, the coordinator could read those "
        "patients' values. Using the same patients as before avoids that."
    )


def token(design: Design, study: Study, min_cell: int, key: PrivateKey) -> int:
    """0 if this site's sums could be read on their own, and otherwise a random number that is fixed for the study.

    So the tokens' total changes between revisions exactly when a site that relies on the masks joins or leaves.
    """
    if _stands_alone(design, study, min_cell):
        return 0
    return int.from_bytes(key.tag(f"token {study.name}".encode())[:6]) + 1


def _stands_alone(design: Design, study: Study, min_cell: int) -> bool:
    if design.n_rows < fewest_patients(len(design.terms) + 1, min_cell):
        return design.n_rows == 0
    census = Members(Marks(study.design_columns, study.coded_levels), design).census
    if census.small_groups(min_cell).any() or census.small_pairs(min_cell).any():
        return False
    # The columns beside the formula's terms: outcomes, groups, and the column that splits the analysis.
    for name, values in design.columns.items():
        if name in study.levels:
            groups = np.bincount(values + 1)
        else:
            groups = np.array([np.count_nonzero(values), np.count_nonzero(values != 1)])
        if is_small(groups, min_cell).any():
            return False
    return True
