"""Code sets: which records stand for a disease, a drug, a test result or a kind of visit."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StrictBool, StrictFloat, StrictInt, model_validator

from cohortium.study.toml import Section

Domain = Literal["condition", "procedure", "drug", "measurement", "observation", "visit", "payer"]

DOMAIN_OF_SYSTEM: dict[str, Domain] = {
    "icd9": "condition",
    "icd10": "condition",
    "snomed": "condition",
    "icd9_procedure": "procedure",
    "icd10_procedure": "procedure",
    "cpt": "procedure",
    "rxnorm": "drug",
    "ndc": "drug",
    "cvx": "drug",
    "loinc": "measurement",
    "smoking": "observation",
    "visit": "visit",
    "payer": "payer",
}
NO_UNIT = "none"


def _listed(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [given]


def _text(given: Any) -> str:
    if not isinstance(given, str):
        raise ValueError(f"{given!r:.60} needs double quotes around it.")
    if not given.strip() or not given.strip().isprintable():
        raise ValueError(f"{given!r:.60} is empty or holds a character that cannot be printed. Type it again.")
    return given.strip()


def _code(given: Any) -> str:
    code = _text(given)
    if "*" in code[:-1] or code.endswith(("%", ".x", ".xx")):
        raise ValueError(f'"{code}": to match every code that starts a certain way, end it with *, as in "G30*".')
    if re.fullmatch(r"[\w.*]+([,;\s]+[\w.*]+)+", code):
        raise ValueError(f'"{code}" holds several codes. Give each its own quotes, as in ["G30.0", "G30.1"].')
    return code


OneOrMore = BeforeValidator(_listed)
Text = Annotated[str, BeforeValidator(_text)]
Texts = Annotated[tuple[Text, ...], OneOrMore]
Codes = Annotated[tuple[Annotated[str, BeforeValidator(_code)], ...], OneOrMore]
ConceptId = Annotated[StrictInt, Field(gt=0, lt=2**63)]


class CodeSet(Section):
    """A record belongs to the set if it has any of the codes, and passes the set's tests of its result."""

    icd9: Codes = ()
    icd10: Codes = ()
    snomed: Codes = ()
    icd9_procedure: Codes = ()
    icd10_procedure: Codes = ()
    cpt: Codes = ()
    rxnorm: Codes = ()
    ndc: Codes = ()
    cvx: Codes = ()
    loinc: Codes = ()
    payer: Codes = ()
    smoking: Annotated[tuple[Literal["current", "former", "never"], ...], OneOrMore] = ()
    visit: Annotated[
        tuple[Literal["any", "inpatient", "emergency", "outpatient", "observation", "telehealth"], ...], OneOrMore
    ] = ()

    concepts: Annotated[tuple[ConceptId, ...], OneOrMore] = ()
    descendants: StrictBool = True
    domain: Domain | None = None

    result: Literal["positive", "negative"] | None = None
    at_least: StrictFloat | None = None
    below: StrictFloat | None = None
    units: Texts = ()

    def codes(self) -> Iterator[tuple[str, str]]:
        """Each code's system and the code as written, OMOP concepts aside."""
        return ((system, code) for system in DOMAIN_OF_SYSTEM for code in getattr(self, system))

    @property
    def record_domain(self) -> Domain:
        return self.domain or DOMAIN_OF_SYSTEM[next(self.codes())[0]]

    @property
    def compares_numbers(self) -> bool:
        return self.at_least is not None or self.below is not None

    @model_validator(mode="after")
    def _holds_one_kind_of_record(self) -> Self:
        domains = {DOMAIN_OF_SYSTEM[system] for system, _ in self.codes()}
        if not domains and not self.concepts:
            raise ValueError('lists no codes. Add some, such as icd10 = ["G30*"].')
        domains |= {self.domain} if self.domain else set()
        if not domains:
            raise ValueError('must say which table its concepts are in. Add a domain, such as domain = "condition".')
        if len(domains) > 1:
            raise ValueError(
                f"mixes {' and '.join(sorted(domains))} records. Make a set of each; a list of sets can stand "
                "wherever one set can."
            )
        if (self.result or self.units or self.compares_numbers) and domains.isdisjoint({"measurement", "observation"}):
            raise ValueError(f"tests a result or a unit, which {self.record_domain} records do not have.")
        if self.compares_numbers and not self.units:
            raise ValueError('compares numbers, so it must name their unit, such as units = ["mg/dL"].')
        if self.at_least is not None and self.below is not None and self.at_least >= self.below:
            raise ValueError("no result can be both at_least and below these limits. Swap them.")
        return self

    @model_validator(mode="after")
    def _codes_can_be_matched(self) -> Self:
        for system, code in self.codes():
            if system not in ("loinc", "ndc") and re.fullmatch(r"[\w.]+\s*[-\u2013]\s*[\w.*]+", code):
                raise ValueError(f'"{code}" looks like a range. List its codes or prefixes, as in ["I20*", "I21*"].')
            if system == "ndc" and not code.endswith("*") and len(code.replace("-", "")) != 11:
                raise ValueError(f'ndc "{code}" must have 11 digits, as databases store it. Pad it to 5-4-2 digits.')
        return self


def comparable(system: str, code: str) -> str:
    """A code as it is compared: the query does the same to the database's codes. A final * stays."""
    code = code.upper().replace(".", "")
    if system == "ndc":
        return code.replace("-", "")
    return code.lstrip("0") if system == "cvx" else code
