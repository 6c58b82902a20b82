"""A study that can run between separate machines, and who takes part in it."""

import difflib
import hashlib
import json
from pathlib import Path
from typing import Any

from cohortium.analyses.whole import needs_one_place
from cohortium.errors import ExchangeError, StudyError
from cohortium.network.keys import PrivateKey, PublicKey, load_key
from cohortium.network.messages import Header
from cohortium.study import Study
from cohortium.tables.spelling import quoted


class Roster:
    def __init__(self, study: Study, source: str = "the study") -> None:
        self.study = study
        self.source = source
        self.hash = study.hash
        if problems := needs_one_place(study) + _faults_of_keys(study):
            raise StudyError("\n".join(f"{source}: {problem}" for problem in problems))
        self.coordinator = PublicKey.parse(study.coordinator or "")
        self.sites = {site: PublicKey.parse(study.sites[site]) for site in sorted(study.sites)}
        content = study.model_dump(mode="json", exclude_defaults=True)
        self.sections = {name: _short_hash(section) for name, section in content.items()}

    def header(self, kind: str, round: int, key: PrivateKey, **rest: str) -> Header:
        study = self.study
        return Header(kind, study.name, study.revision, self.hash, self.sections, round, str(key.public), **rest)

    def coordinator_key(self, path: Path) -> PrivateKey:
        return self._key_of(self.coordinator, "the coordinator", path)

    def site_key(self, site: str, path: Path) -> PrivateKey:
        if site not in self.sites:
            close = difflib.get_close_matches(site[:100], self.sites, 1)
            remedy = f'Did you mean "{close[0]}"?' if close else "Give the name that the study lists for your site."
            raise ExchangeError(f"Site {quoted(site)} is not listed under [sites] in {self.source}. {remedy}")
        return self._key_of(self.sites[site], f'site "{site}"', path)

    def difference(self, header: Header) -> str:
        """What a message that is not for this study is for."""
        if header.name != self.study.name:
            return f"another study, {quoted(header.name)}"
        if header.revision != self.study.revision:
            return f"revision {header.revision} of the study, not revision {self.study.revision}"
        names = sorted(self.sections.keys() | header.sections.keys())
        differing = [quoted(name) for name in names if self.sections.get(name) != header.sections.get(name)]
        return f"a copy of the study file that differs from {self.source} in {', '.join(differing) or 'its meaning'}"

    def _key_of(self, expected: PublicKey, party: str, path: Path) -> PrivateKey:
        key = load_key(path)
        if key.public != expected:
            owners = {public: f'site "{site}"' for site, public in self.sites.items()}
            owner = (owners | {self.coordinator: "the coordinator"}).get(key.public, "nobody")
            raise ExchangeError(
                f"{path} is the wrong key for {party}: in {self.source} it belongs to {owner}. Give the key whose "
                "public half the study lists. If that one is lost, the study needs a new revision with a new key."
            )
        return key


def _faults_of_keys(study: Study) -> list[str]:
    problems = []
    if study.coordinator is None:
        problems.append('add coordinator = "..." above [model], with the public key that `cohortium keygen` prints.')
    if not study.sites:
        problems.append('add [sites], with a line name = "public key" for each site. `cohortium keygen` prints one.')
    owners: dict[PublicKey, str] = {}
    for site, text in [*study.sites.items(), *([] if study.coordinator is None else [(None, study.coordinator)])]:
        try:
            key = PublicKey.parse(text)
        except ValueError:
            party = "the coordinator" if site is None else f'site "{site}"'
            problems.append(f"the key of {party} is mistyped or cut short. Paste the line that `keygen` printed.")
            continue
        if site is not None and owners.setdefault(key, site) != site:
            problems.append(f'sites "{owners[key]}" and "{site}" have the same key. Each site needs its own.')
    return problems


def _short_hash(section: Any) -> str:
    return hashlib.sha256(json.dumps(section, sort_keys=True).encode()).hexdigest()[:8]
