"""The OMOP Common Data Model. Only names that versions 5.3 and 5.4 share are used."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from typing import ClassVar, NamedTuple

from cohortium.cohorts.dialects import case, nested, select, where
from cohortium.cohorts.language import CodeSet
from cohortium.cohorts.language.codes import NO_UNIT, comparable
from cohortium.cohorts.models.base import (
    Code,
    CodeSets,
    Concept,
    ConceptSource,
    DataModel,
    Entry,
    Records,
    Source,
    TextSource,
)
from cohortium.cohorts.schema import Table


class Layout(NamedTuple):
    table: str
    date: str


LAYOUTS = {
    "condition": Layout("condition_occurrence", "condition_start_date"),
    "procedure": Layout("procedure_occurrence", "procedure_date"),
    "drug": Layout("drug_exposure", "drug_exposure_start_date"),
    "device": Layout("device_exposure", "device_exposure_start_date"),
    "measurement": Layout("measurement", "measurement_date"),
    "observation": Layout("observation", "observation_date"),
    "visit": Layout("visit_occurrence", "visit_start_date"),
    "payer": Layout("payer_plan_period", "payer_plan_period_start_date"),
}
# OMOP files a record by what its code means: the diagnosis code for a fall becomes an observation.
STRAYS = {
    "condition": ("observation", "procedure", "measurement"),
    "procedure": ("drug", "device", "measurement", "observation"),
    "measurement": ("observation",),
}
VOCABULARIES = {
    "icd9": ("ICD9CM",),
    "icd10": ("ICD10CM", "ICD10"),
    "snomed": ("SNOMED",),
    "icd9_procedure": ("ICD9Proc",),
    "icd10_procedure": ("ICD10PCS",),
    "cpt": ("CPT4", "HCPCS"),
    "rxnorm": ("RxNorm",),
    "ndc": ("NDC",),
    "cvx": ("CVX",),
    "loinc": ("LOINC",),
    "payer": ("SOPT",),
}
NEVER_STANDARD = {"icd9", "icd10", "ndc"}
ICD10_BEGAN = date(2015, 10, 1)  # in the United States, where the two systems' E and V codes overlap
ANY_VISIT = "0"

POSITIVE = (9191, 4126681, 4181412, 45877985, 45879438, 45884084)  # positive, detected or present
NEGATIVE = (9189, 9190, 4132135, 45878583, 45880296, 45884086)  # negative, not detected or absent
DEMOGRAPHICS = {
    "sex": ("gender_concept_id", {"F": "= 8532", "M": "= 8507"}),
    "ethnicity": ("ethnicity_concept_id", {"Hispanic": "= 38003563", "Not Hispanic": "= 38003564"}),
}
# The broad concept of each race, and the run of detailed concepts under it.
RACES = {
    "American Indian": (8657, 38003572, 38003573),
    "Asian": (8515, 38003574, 38003597),
    "Black": (8516, 38003598, 38003609),
    "Pacific Islander": (8557, 38003610, 38003613),
    "White": (8527, 38003614, 38003616),
}


def _smoking(snomed: str, loinc: str) -> list[Code | Concept]:
    by_system = {"snomed": snomed, "loinc": loinc}
    return [Code(system, comparable(system, code)) for system, codes in by_system.items() for code in codes.split()]


class Omop(DataModel):
    title = "OMOP"
    people_table = "person"
    person_type = "integer"
    periods_table = ("observation_period", "observation_period_start_date", "observation_period_end_date")
    visits_table = LAYOUTS["visit"]
    named_codes: ClassVar = {
        ("visit", "any"): [Concept(int(ANY_VISIT), False)],
        ("visit", "inpatient"): [Concept(9201, True), Concept(262, True)],
        ("visit", "emergency"): [Concept(9203, True), Concept(262, True)],
        ("visit", "outpatient"): [Concept(9202, True)],
        ("visit", "observation"): [Concept(581385, True)],
        ("visit", "telehealth"): [Concept(5083, True), Concept(722455, True)],
        ("smoking", "current"): _smoking(
            "77176002 449868002 428041000124106 428061000124105 428071000124103",
            "LA18976-3 LA18977-1 LA18979-7 LA18981-3 LA18982-1 LA20356-4",
        ),
        ("smoking", "former"): _smoking("8517006", "LA15920-4"),
        ("smoking", "never"): _smoking("266919005", "LA18978-9"),
    }

    def person(self, table: Table) -> str:
        return table.integer("person_id")

    def birth(self, people: Table) -> tuple[str, str, str]:
        def part(name: str) -> str:
            given = f"NULLIF({people.integer(f'{name}_of_birth')}, 0)"
            if not people.has("birth_datetime"):
                return given
            return f"COALESCE({given}, CAST(EXTRACT({name.upper()} FROM {people.date('birth_datetime')}) AS INTEGER))"

        return part("year"), part("month"), part("day")

    def demographic(self, people: Table, field: str) -> str:
        if field == "race":
            race = people.integer("race_concept_id")
            return case(
                (f"{race} = {broad} OR {race} BETWEEN {first} AND {last}", f"'{level}'")
                for level, (broad, first, last) in RACES.items()
            )
        column, tests = DEMOGRAPHICS[field]
        return case((f"{people.integer(column)} {test}", f"'{level}'") for level, test in tests.items())

    def entries(self, codes: CodeSet) -> Iterator[Entry]:
        yield from super().entries(codes)
        yield from (Entry(f"concept {id_}", [Concept(id_, codes.descendants)]) for id_ in codes.concepts)

    def vocabulary(self, systems: set[str]) -> str:
        concept = self.schema.table("concept", vocabulary=True)
        vocabulary = concept.text("vocabulary_id")
        names = {system: self.dialect.literals(names) for system, names in VOCABULARIES.items() if system in systems}
        system = case((f"{vocabulary} IN ({listed})", f"'{system}'") for system, listed in names.items())
        columns = [
            f"{concept.integer('concept_id')} AS concept",
            f"{system} AS code_system",
            f"{concept.text('concept_code')} AS written",
            f"LOWER({concept.text('domain_id')}) AS filed",
        ]
        return select(columns, f"FROM {concept.sql}", where(f"{vocabulary} IN ({', '.join(names.values())})"))

    def sources(self, sets: CodeSets) -> Iterator[Source]:
        columns: dict[str, dict[str, None]] = defaultdict(dict)
        served: dict[str, list[CodeSet]] = defaultdict(list)
        for codes in sets.values():
            self.schema.table(LAYOUTS[codes.record_domain].table)
            for domain, column in self._places(codes):
                columns[domain][column] = None
                served[domain].append(codes)
        for domain, names in columns.items():
            if table := self.schema.further_table(LAYOUTS[domain].table, "person_id"):
                records = self._records(table, domain, served[domain])
                for name in names:
                    yield ConceptSource(records, name if name == ANY_VISIT else table.integer(name), domain)
                if domain == "condition" and any(codes.icd9 or codes.icd10 for codes in served[domain]):
                    yield from self._unmapped_diagnoses(table, records)

    def _places(self, codes: CodeSet) -> Iterator[tuple[str, str]]:
        """The domains and columns in which a set's codes can be."""
        home = codes.record_domain
        if codes.concepts or set(codes.visit) - {"any"}:
            yield home, f"{home}_concept_id"
        if "any" in codes.visit:
            yield home, ANY_VISIT
        if codes.smoking:
            yield from ((home, column) for column in ("observation_concept_id", "value_as_concept_id"))
        if systems := {system for system, _ in codes.codes()} & VOCABULARIES.keys():
            for domain in (home, *STRAYS.get(home, ())):
                yield domain, f"{domain}_source_concept_id"
                if systems - NEVER_STANDARD:
                    yield domain, f"{domain}_concept_id"

    def _records(self, table: Table, domain: str, served: list[CodeSet]) -> Records:
        standard = table.integer(f"{domain}_concept_id")
        records = Records(table.sql, self.person(table), table.day(LAYOUTS[domain].date), standard_concept=standard)
        if any(codes.result for codes in served):
            result = table.integer("value_as_concept_id")
            records = replace(records, positive=f"{result} IN {POSITIVE}", negative=f"{result} IN {NEGATIVE}")
        if any(codes.units for codes in served):
            concept, unit = self.schema.table("concept", vocabulary=True), table.integer("unit_concept_id")
            names = [f"{concept.integer('concept_id')} AS unit", f"UPPER({concept.text('concept_code')}) AS ucum"]
            units = select(names, f"FROM {concept.sql}", where(f"{concept.text('vocabulary_id')} = 'UCUM'"))
            records = replace(
                records,
                join=f"LEFT JOIN {nested(units)} AS u ON u.unit = {unit}",
                value=table.number("value_as_number"),
                unit=case([(f"COALESCE({unit}, 0) = 0", f"'{NO_UNIT.upper()}'")], "u.ucum"),
            )
        return records

    def _unmapped_diagnoses(self, table: Table, records: Records) -> Iterator[TextSource]:
        """Many sites leave the source concept at 0, and keep the ICD code as text that does not name its system."""
        if table.holds_numbers("condition_source_value"):  # 038.0 has become 38, which is another disease.
            self.schema.absent.add("condition_source_value as text")
            return
        unmapped = table.integer("condition_source_concept_id")
        icd9 = self.dialect.matches("code", "[0-9]{3,5}|V[0-9]{2,4}|E(0[0-3]|[89][0-9])[0-9]{1,2}")
        icd10 = self.dialect.matches("code", "[A-Z][0-9][0-9A-Z]{1,5}")
        yield TextSource(
            replace(records, where=f"({unmapped} = 0 OR {unmapped} IS NULL)"),
            written=table.text("condition_source_value"),
            kind=case([(f"{records.day} < {self.dialect.fixed_day(ICD10_BEGAN)}", "'early'")], "'late'"),
            system=case([(f"{icd9} AND (kind = 'early' OR NOT {icd10})", "'icd9'"), (icd10, "'icd10'")]),
        )
