"""The PCORnet Common Data Model, from version 4.1."""

from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import ClassVar, NamedTuple

from cohortium.cohorts.dialects import case
from cohortium.cohorts.language import CodeSet
from cohortium.cohorts.language.codes import NO_UNIT
from cohortium.cohorts.models.base import Code, CodeSets, Concept, DataModel, Records, Source, TextSource
from cohortium.cohorts.schema import Table


class Layout(NamedTuple):
    table: str
    dates: tuple[str, ...]
    """The first that is filled in counts."""
    code: str
    systems: dict[str, str] | str
    """By the value of `kind`, or the table's one system."""
    kind: str = ""
    results: str = ""
    """How the names of its result columns start."""


LAYOUTS = (
    Layout("diagnosis", ("dx_date", "admit_date"), "dx", {"09": "icd9", "10": "icd10", "SM": "snomed"}, "dx_type"),
    Layout(
        "procedures",
        ("px_date", "admit_date"),
        "px",
        {"09": "icd9_procedure", "10": "icd10_procedure", "CH": "cpt"},
        "px_type",
    ),
    Layout("prescribing", ("rx_start_date", "rx_order_date"), "rxnorm_cui", "rxnorm"),
    Layout("dispensing", ("dispense_date",), "ndc", "ndc"),
    Layout(
        "med_admin",
        ("medadmin_start_date",),
        "medadmin_code",
        {"RX": "rxnorm", "ND": "ndc"},
        "medadmin_type",
    ),
    Layout(
        "immunization",
        ("vx_admin_date", "vx_record_date"),
        "vx_code",
        {"CX": "cvx", "RX": "rxnorm", "ND": "ndc", "CH": "cpt"},
        "vx_code_type",
    ),
    Layout("lab_result_cm", ("specimen_date", "result_date", "lab_order_date"), "lab_loinc", "loinc", results="result"),
    Layout(
        "obs_clin",
        ("obsclin_start_date", "obsclin_date"),
        "obsclin_code",
        {"LC": "loinc"},
        "obsclin_type",
        results="obsclin_result",
    ),
    Layout("encounter", ("admit_date",), "enc_type", "visit"),
    Layout("encounter", ("admit_date",), "payer_type_primary", "payer"),
    Layout("vital", ("measure_date",), "smoking", "smoking"),
)
NOT_IN_EVERY_VERSION = ("dx_date", "obsclin_start_date", "obsclin_date")
ZEROS_MATTER = {"dx", "px", "ndc", "medadmin_code"}

# VITAL has a column for each sign, in inches and pounds. Here each gets its LOINC code and a metric unit.
VITAL_SIGNS = {
    "39156-5": ("original_bmi", "KG/M2", 1.0),
    "8480-6": ("systolic", "MM[HG]", 1.0),
    "8462-4": ("diastolic", "MM[HG]", 1.0),
    "8302-2": ("ht", "CM", 2.54),
    "29463-7": ("wt", "KG", 0.45359237),
}
POSITIVE = ("POSITIVE", "DETECTED", "PRESENT")
NEGATIVE = ("NEGATIVE", "NOT DETECTED", "UNDETECTABLE", "ABSENT")
DEMOGRAPHICS = {
    "sex": ("sex", {"F": "F", "M": "M"}),
    "ethnicity": ("hispanic", {"Y": "Hispanic", "N": "Not Hispanic"}),
    "race": ("race", {"01": "American Indian", "02": "Asian", "03": "Black", "04": "Pacific Islander", "05": "White"}),
}


def _codes(system: str, codes: str) -> list[Code | Concept]:
    return [Code(system, spelling) for code in codes.split() for spelling in _spellings(code)]


def _spellings(value: str) -> list[str]:
    """05 also turns up as 5, once a file has been through a spreadsheet."""
    return sorted({value, value.lstrip("0")})


class Pcornet(DataModel):
    title = "PCORnet"
    people_table = "demographic"
    person_type = "text"
    periods_table = ("enrollment", "enr_start_date", "enr_end_date")
    visits_table = ("encounter", "admit_date")
    named_codes: ClassVar = {
        ("visit", "any"): _codes("visit", "*"),
        ("visit", "inpatient"): _codes("visit", "IP EI"),
        ("visit", "emergency"): _codes("visit", "ED EI"),
        ("visit", "outpatient"): _codes("visit", "AV"),
        ("visit", "observation"): _codes("visit", "OS"),
        ("visit", "telehealth"): _codes("visit", "TH"),
        ("smoking", "current"): _codes("smoking", "01 02 05 07 08"),
        ("smoking", "former"): _codes("smoking", "03"),
        ("smoking", "never"): _codes("smoking", "04"),
    }

    def person(self, table: Table) -> str:
        return table.text("patid", digits_suffice=True)

    def birth(self, people: Table) -> tuple[str, str, str]:
        born = people.date("birth_date")
        year, month, day = (f"CAST(EXTRACT({part} FROM {born}) AS INTEGER)" for part in ("YEAR", "MONTH", "DAY"))
        return year, month, day

    def demographic(self, people: Table, field: str) -> str:
        column, levels = DEMOGRAPHICS[field]
        return self._decode(people.text(column, digits_suffice=True), levels)

    def sources(self, sets: CodeSets) -> Iterator[Source]:
        for name, codes in sets.items():
            if not any(codes.codes()):
                self.schema.problems[
                    f"[codes.{name}] lists only OMOP concepts, which a PCORnet database does not have. "
                    "Ask the coordinator to add codes such as icd10, rxnorm or loinc."
                ] = None
        for layout in LAYOUTS:
            systems = [layout.systems] if isinstance(layout.systems, str) else layout.systems.values()
            served = [codes for codes in sets.values() if any(getattr(codes, system) for system in systems)]
            if served and (table := self._table(layout, served)):
                yield self._source(table, layout, served)
        yield from self._vital_signs([code for codes in sets.values() for code in codes.loinc])

    def _table(self, layout: Layout, served: list[CodeSet]) -> Table | None:
        """A table must be there if it is the main home of a code."""
        if layout.table == "immunization":
            needed = any(codes.cvx for codes in served)
        elif layout.table == "lab_result_cm":
            needed = any(code not in VITAL_SIGNS for codes in served for code in codes.loinc)
        else:
            needed = layout.table not in ("med_admin", "obs_clin")
        return self.schema.table(layout.table) if needed else self.schema.further_table(layout.table, "patid")

    def _source(self, table: Table, layout: Layout, served: list[CodeSet]) -> TextSource:
        records = Records(table.sql, self.person(table), table.day(*layout.dates, optional=NOT_IN_EVERY_VERSION))
        if layout.table == "immunization":
            records = replace(
                records, where=f"COALESCE(UPPER(TRIM({table.text('vx_status')})), '') NOT IN ('ER', 'ND')"
            )
        if layout.results and any(codes.result for codes in served):
            result = f"UPPER(TRIM({table.text(f'{layout.results}_qual')}))"
            records = replace(records, positive=f"{result} IN {POSITIVE}", negative=f"{result} IN {NEGATIVE}")
        if layout.results and any(codes.units for codes in served):
            unit = f"COALESCE(UPPER(TRIM({table.text(f'{layout.results}_unit')})), '')"
            unit = case([(f"{unit} IN ('', 'NI', 'UN')", f"'{NO_UNIT.upper()}'")], unit)
            records = replace(records, value=table.number(f"{layout.results}_num"), unit=unit)
        written = table.text(layout.code, digits_suffice=layout.code not in ZEROS_MATTER)
        if isinstance(layout.systems, str):
            written = f"COALESCE({written}, 'NI')" if layout.systems == "visit" else written
            return TextSource(records, written, "''", f"'{layout.systems}'")
        kind = table.text(layout.kind, digits_suffice=True)
        return TextSource(records, written, kind, self._decode("kind", layout.systems))

    def _vital_signs(self, loinc_codes: list[str]) -> Iterator[TextSource]:
        for code, (column, unit, factor) in VITAL_SIGNS.items():
            if any(fnmatchcase(code, pattern) for pattern in loinc_codes):
                table = self.schema.table("vital")
                value = table.number(column)
                records = Records(
                    table.sql,
                    self.person(table),
                    table.day("measure_date"),
                    where=f"{value} IS NOT NULL",
                    value=value if factor == 1 else f"{value} * {self.dialect.number(factor)}",
                    unit=f"'{unit}'",
                )
                yield TextSource(records, f"'{code}'", "''", "'loinc'")

    def _decode(self, text: str, meanings: dict[str, str]) -> str:
        return case(
            (f"UPPER(TRIM({text})) IN ({self.dialect.literals(_spellings(value))})", f"'{meaning}'")
            for value, meaning in meanings.items()
        )
