"""Synthetic patients, written once and laid out as OMOP or as PCORnet, with the published specifications' names."""

import tomllib
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

import polars as pl

from cohortium.cohorts.language import Definition
from cohortium.study.toml import validate

DAY_0 = date(2020, 1, 1)
EXAMPLES = Path(__file__).parents[2] / "examples" / "cohorts"


def on(day):
    return None if day is None else DAY_0 + timedelta(day)


def definition(text):
    return validate(Definition, {"name": "test"} | tomllib.loads(text), "cohort.toml")


class Record(NamedTuple):
    system: str
    code: str
    day: int | None
    value: float | None = None
    unit: str | None = None
    result: str | None = None


def dx(code, *days):
    return [Record("icd10", code, day) for day in days]


@dataclass
class Patient:
    records: list = field(default_factory=list)
    periods: list = field(default_factory=lambda: [(-1000, 1000)])
    deaths: list = field(default_factory=list)
    born: tuple = (1960, 7, 1)
    sex: str | None = "F"
    race: str | None = "White"
    hispanic: bool | None = False


# Each column's type is i (integer), f (float), d (date) or s (text).
def _clinical(domain, day, more=""):
    return f"person_id:i {domain}_concept_id:i {day}:d {domain}_source_value:s {domain}_source_concept_id:i {more}"


_VALUES = "value_as_number:f value_as_concept_id:i unit_concept_id:i"
OMOP = {
    "person": "person_id:i gender_concept_id:i year_of_birth:i month_of_birth:i day_of_birth:i race_concept_id:i "
    "ethnicity_concept_id:i birth_datetime:d",
    "observation_period": "person_id:i observation_period_start_date:d observation_period_end_date:d",
    "death": "person_id:i death_date:d",
    "condition_occurrence": _clinical("condition", "condition_start_date"),
    "procedure_occurrence": _clinical("procedure", "procedure_date"),
    "drug_exposure": _clinical("drug", "drug_exposure_start_date"),
    "device_exposure": _clinical("device", "device_exposure_start_date"),
    "visit_occurrence": _clinical("visit", "visit_start_date"),
    "payer_plan_period": _clinical("payer", "payer_plan_period_start_date"),
    "measurement": _clinical("measurement", "measurement_date", _VALUES),
    "observation": _clinical("observation", "observation_date", _VALUES),
    "concept": "concept_id:i domain_id:s vocabulary_id:s concept_code:s",
    "concept_ancestor": "ancestor_concept_id:i descendant_concept_id:i",
}
PCORNET = {
    "demographic": "patid:s birth_date:d sex:s hispanic:s race:s",
    "enrollment": "patid:s enr_start_date:d enr_end_date:d",
    "death": "patid:s death_date:d",
    "diagnosis": "patid:s admit_date:d dx:s dx_type:s dx_date:d",
    "procedures": "patid:s px_date:d px:s px_type:s admit_date:d",
    "prescribing": "patid:s rx_order_date:d rxnorm_cui:s rx_start_date:d",
    "dispensing": "patid:s dispense_date:d ndc:s",
    "med_admin": "patid:s medadmin_start_date:d medadmin_code:s medadmin_type:s",
    "immunization": "patid:s vx_admin_date:d vx_code:s vx_code_type:s vx_status:s vx_record_date:d",
    "lab_result_cm": "patid:s specimen_date:d lab_loinc:s result_num:f result_unit:s result_qual:s result_date:d "
    "lab_order_date:d",
    "obs_clin": "patid:s obsclin_start_date:d obsclin_code:s obsclin_type:s obsclin_result_num:f "
    "obsclin_result_unit:s obsclin_result_qual:s",
    "encounter": "patid:s admit_date:d enc_type:s payer_type_primary:s",
    "vital": "patid:s measure_date:d original_bmi:f smoking:s ht:f wt:f systolic:f diastolic:f",
}
_TYPES = {"i": pl.Int64, "f": pl.Float64, "d": pl.Date, "s": pl.String}
_HOMES = {
    "icd9": ("ICD9CM", "condition_occurrence"),
    "icd10": ("ICD10CM", "condition_occurrence"),
    "cpt": ("CPT4", "procedure_occurrence"),
    "rxnorm": ("RxNorm", "drug_exposure"),
    "ndc": ("NDC", "drug_exposure"),
    "cvx": ("CVX", "drug_exposure"),
    "loinc": ("LOINC", "measurement"),
    "payer": ("SOPT", "payer_plan_period"),
}
_VISITS = {"inpatient": (9201, "IP"), "outpatient": (9202, "AV"), "emergency": (9203, "ED")}
_SMOKING = {"current": ("449868002", "01"), "former": ("8517006", "03"), "never": ("266919005", "04")}
_RACES = {"White": (8527, "05"), "Black": (8516, "03"), "Asian": (8515, "02"), None: (0, "NI")}


def frames(layout, rows):
    """A row may leave out its last columns."""
    tables = {}
    for name, columns in layout.items():
        schema = {column: _TYPES[kind] for column, kind in (each.split(":") for each in columns.split())}
        padded = [(*row, *[None] * (len(schema) - len(row))) for row in rows.get(name, [])]
        tables[name] = pl.DataFrame(padded, schema, orient="row")
    return tables


def omop(patients, source_concepts=True):
    rows, concepts = defaultdict(list), {}

    def concept(domain, vocabulary, code):
        return concepts.setdefault((domain, vocabulary, code), 50_000_000 + len(concepts))

    for id_, patient in enumerate(patients, 1):
        sex, ethnicity = {"F": 8532, "M": 8507}.get(patient.sex, 0), {True: 38003563, False: 38003564, None: 0}
        rows["person"].append((id_, sex, *patient.born, _RACES[patient.race][0], ethnicity[patient.hispanic]))
        rows["observation_period"] += [(id_, on(first), on(last)) for first, last in patient.periods]
        rows["death"] += [(id_, on(day)) for day in patient.deaths]
        for system, code, day, value, unit, result in patient.records:
            if system == "visit":
                rows["visit_occurrence"].append((id_, _VISITS[code][0], on(day)))
            elif system == "smoking":
                rows["observation"].append((id_, concept("Observation", "SNOMED", _SMOKING[code][0]), on(day)))
            else:
                vocabulary, table = _HOMES[system]
                own = concept(table.split("_")[0].title(), vocabulary, code)
                standard, source = (0, own * source_concepts) if system in ("icd9", "icd10") else (own, 0)
                standard, source = (0, own) if system == "ndc" else (standard, source)
                answer = {"positive": 9191, "negative": 9189}.get(result)
                values = (value, answer, unit and concept("Unit", "UCUM", unit)) if system == "loinc" else ()
                rows[table].append((id_, standard, on(day), code, source, *values))
    rows["concept"] = [(id_, *key) for key, id_ in concepts.items()]
    return frames(OMOP, rows)


def pcornet(patients):
    rows = defaultdict(list)
    for id_, patient in enumerate(patients, 1):
        id_, hispanic = str(id_), {True: "Y", False: "N", None: "NI"}[patient.hispanic]
        born = date(*patient.born) if patient.born[0] else None
        rows["demographic"].append((id_, born, patient.sex or "UN", hispanic, _RACES[patient.race][1]))
        rows["enrollment"] += [(id_, on(first), on(last)) for first, last in patient.periods]
        rows["death"] += [(id_, on(day)) for day in patient.deaths]
        for record in patient.records:
            table, *values = _in_pcornet(record)
            rows[table].append((id_, on(record.day), *values))
    return frames(PCORNET, rows)


def _in_pcornet(record):
    system, code, _, value, unit, result = record
    if system == "loinc" and (code, unit) == ("39156-5", "kg/m2"):
        return "vital", value
    if system == "visit":
        return "encounter", _VISITS[code][1]
    if system == "smoking":
        return "vital", None, _SMOKING[code][1]
    return {
        "icd9": ("diagnosis", code, "09"),
        "icd10": ("diagnosis", code, "10"),
        "cpt": ("procedures", code, "CH"),
        "rxnorm": ("prescribing", code),
        "ndc": ("dispensing", code),
        "cvx": ("immunization", code, "CX", "CP"),
        "loinc": ("lab_result_cm", code, value, unit, result and result.upper()),
        "payer": ("encounter", "OT", code),
    }[system]


MODELS = {"omop": omop, "pcornet": pcornet}


def write_folder(tables, folder, ending="parquet"):
    folder.mkdir(parents=True, exist_ok=True)
    for name, frame in tables.items():
        getattr(frame, f"write_{ending}")(folder / f"{name}.{ending}")
    return folder


def random_patients(rng, n, codes, span=400):
    """Crowded into few days, so that ties, duplicates and the edges of windows all come up."""

    def day():
        return int(rng.integers(-span // 10, span // 10)) * 10 + int(rng.integers(0, 2))

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def record():
        system, code = pick(*codes)
        if system != "loinc":
            return Record(system, code, day())
        value = pick(None, 5.0, 18.5, 22.25, 30.0, 41.5)
        return Record(system, code, day(), value, pick("kg/m2", "kg/m2", "mg/dL"), pick("positive", "negative", None))

    return [
        Patient(
            [record() for _ in range(rng.integers(0, 6 * len(codes)))],
            [(start := day() - span, start + int(rng.integers(0, 3 * span))) for _ in range(rng.integers(0, 5))],
            [day() + span // 2 for _ in range(pick(0, 0, 1, 2))],
            (int(rng.integers(1925, 2018)), int(rng.integers(1, 13)), int(rng.integers(1, 29))),
            pick("F", "M", "F", "M", None),
            pick(*_RACES),
            pick(True, False, False, None),
        )
        for _ in range(n)
    ]
