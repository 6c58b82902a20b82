"""Databases as sites really keep them, and what is said when one falls short."""

import hashlib
import re
from urllib.parse import urlsplit

import duckdb
import polars as pl
import pytest
import sqlglot
from cohorts.charts import (
    EXAMPLES,
    OMOP,
    PCORNET,
    Patient,
    Record,
    definition,
    dx,
    frames,
    omop,
    on,
    pcornet,
    write_folder,
)

import cohortium
from cohortium.cohorts.engines import connect
from cohortium.cohorts.extraction import review
from cohortium.cohorts.schema import Location
from cohortium.errors import DataError

TEXT = 'name = "test"\nindex.first = "a"\ncodes.a = { icd10 = "A01*", icd9 = "038.0" }\ncolumns.race.person = "race"'
COHORT = definition(TEXT)
PATIENTS = [Patient(dx("A01.0", 12)), Patient([Record("icd9", "0380", 40)], race="Black"), Patient(dx("B02", 1))]
ROWS = [("1", on(12), "White"), ("2", on(40), "Black")]


def rows(database, cohort=COHORT, **options):
    return cohortium.extract(cohort, database, **options).table.cast({"person_id": str}).rows()


def dates_as(form):
    return lambda frame: frame.with_columns(pl.col(pl.Date).dt.strftime(form).str.to_uppercase())


@pytest.mark.parametrize(
    ("name", "change", "options"),
    [
        ("{}.csv", lambda frame: frame.rename(str.upper), {"separator": ";", "include_bom": True}),
        ("{}.tsv", dates_as("%Y%m%d"), {"separator": "\t", "line_terminator": "\r\n"}),
        ("{}.csv", dates_as("%-m/%-d/%Y 0:00"), {}),
        ("{}.csv", dates_as("%d.%m.%Y"), {"separator": ";"}),
        ("{}.CSV", dates_as("%d%b%Y"), {"null_value": "."}),
        ("{}/part-0.csv", dates_as("%Y-%m-%d 23:59:00"), {"null_value": "NA", "quote_style": "non_numeric"}),
        ("{}.txt", lambda frame: frame.cast({pl.Int64: pl.Float64}), {"separator": "|", "null_value": "NULL"}),
    ],
)
@pytest.mark.parametrize("model", [omop, pcornet])
def test_text_files_as_they_are_exported(tmp_path, model, name, change, options):
    folder = tmp_path / "St John's [2020]"
    for table, frame in model(PATIENTS).items():
        (path := folder / name.format(table.upper())).parent.mkdir(parents=True, exist_ok=True)
        change(frame).write_csv(path, **options)
    assert rows(folder) == ROWS


def test_a_quoted_field_far_down_a_file(tmp_path):
    tables = pcornet([Patient(dx("B02", *[1] * 50_000) + dx("B,02", 1)), *PATIENTS[1:]])
    folder = write_folder(tables, tmp_path, "csv")
    with (folder / "diagnosis.csv").open("a") as file:
        file.write('"1",2020-01-13,"A01.0","10",\n')
    assert rows(folder) == ROWS


def test_mixed_line_ends_are_named(tmp_path):
    path = write_folder(pcornet(PATIENTS), tmp_path, "csv") / "demographic.csv"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n", 2))
    with pytest.raises(DataError, match=r"demographic\.csv cannot be read: it mixes two kinds of line end"):
        rows(tmp_path)


def test_the_vocabulary_as_it_is_downloaded(tmp_path):
    tables = omop(PATIENTS)
    concept = tables.pop("concept")
    names = pl.Series(['"Odd" name', '"Unclosed', 'A 5" nail'])
    concept.insert_column(1, names.alias("concept_name"))
    concept.write_csv(write_folder(tables, tmp_path, "csv") / "CONCEPT.csv", separator="\t", quote_style="never")
    assert rows(tmp_path) == ROWS


def test_dates_whose_order_nothing_settles_are_refused(store):
    tables = omop([Patient(dx("A01", 1))])
    tables["condition_occurrence"] = dates_as("%m/%d/%Y")(tables["condition_occurrence"])
    with pytest.raises(DataError, match='has "01/02/2020" in row 2'):
        rows(**store(tables, "csv"))


def test_labels_that_went_through_floating_point(store):
    tables = pcornet([Patient([Record("rxnorm", "123", 12)]), Patient([Record("rxnorm", "1230", 1)])])
    cohort = definition('index.first = "a"\ncodes.a.rxnorm = "123"')
    drugs = tables["prescribing"].cast({"patid": pl.Float64, "rxnorm_cui": pl.Float64})
    assert rows(**store(tables | {"prescribing": drugs}, "csv"), cohort=cohort) == [("1", on(12))]
    with pytest.raises(DataError, match=r'column "patid" has "1\.2E\+11"'):
        rows(**store(tables | {"prescribing": drugs.with_columns(patid=pl.lit("1.2E+11"))}, "csv"), cohort=cohort)


def test_omop_source_values_stored_as_numbers_are_not_taken_for_codes(store):
    tables = omop([Patient([Record("icd9", "038.0", 1)]), Patient([Record("icd9", "290.4", 1)])], False)
    tables["condition_occurrence"] = tables["condition_occurrence"].cast({"condition_source_value": pl.Float64})
    found = cohortium.extract(definition('index.first = "a"\ncodes.a.icd9 = ["380", "290"]'), **store(tables))
    assert (found.table.height, found.absent_tables) == (0, ["condition_source_value as text"])


def test_types_that_loaders_guess(store):
    tables = pcornet(PATIENTS)
    numbers = pl.col("^(patid|race|dx_type)$").cast(pl.Float64)
    tables = {name: frame.with_columns(numbers, pl.col(pl.Date).cast(pl.Datetime)) for name, frame in tables.items()}
    tables["diagnosis"] = tables["diagnosis"].with_columns(dx_date=pl.lit(None, pl.Float64))
    assert rows(**store(tables)) == ROWS


@pytest.mark.parametrize("engine", ["csv", "postgres"])
def test_an_ambiguous_date_is_refused(store, engine):
    tables = omop(PATIENTS)
    tables["condition_occurrence"] = dates_as("%m/%d/%y")(tables["condition_occurrence"])
    with pytest.raises(DataError, match=r'occurrence.*column "condition_start_date" has "0\d/\d\d/20".*year first'):
        rows(**store(tables, engine))


def test_codes_stored_as_numbers_are_refused(store):
    tables = pcornet([Patient([Record("icd9", "038.0", 1)])])
    tables["diagnosis"] = tables["diagnosis"].cast({"dx": pl.Float64})
    with pytest.raises(DataError, match=r'column "dx" has "38\.0", which is not text'):
        rows(**store(tables))


@pytest.mark.parametrize("engine", ["duckdb", "csv", "postgres"])
def test_all_that_is_missing_is_named_at_once(store, engine):
    tables = omop(PATIENTS)
    del tables["death"], tables["device_exposure"]
    tables["person"] = tables["person"].drop("race_concept_id")
    with pytest.raises(DataError) as error:
        rows(**store(tables, engine))
    assert re.search(r'"death" is missing.*deaths = false', str(error.value))
    assert re.search(r'person.* has no column "race_concept_id"', str(error.value))
    assert "device" not in str(error.value)


def test_which_model(store):
    both = store(omop(PATIENTS) | pcornet(PATIENTS))
    with pytest.raises(DataError, match="--model"):
        rows(**both)
    assert rows(**both, model="PCORnet") == ROWS
    with pytest.raises(DataError, match="--schema"):
        rows(**store({}))
    with pytest.raises(DataError, match="lists only OMOP concepts"):
        rows(**store(pcornet(PATIENTS)), cohort=EXAMPLES / "gi-bleed.toml")


def test_the_vocabulary_in_its_own_schema(tmp_path):
    tables = omop(PATIENTS)
    write_folder({"concept": tables.pop("concept")}, tmp_path / "vocabulary")
    write_folder(tables, tmp_path / "cdm")
    assert rows(tmp_path, schema="cdm", vocabulary_schema="vocabulary") == ROWS


@pytest.mark.parametrize("engine", ["parquet", "postgres"])
def test_a_repeated_patient_counts_once_unless_the_rows_disagree(store, engine):
    tables = omop(PATIENTS)
    person = tables["person"]
    found = cohortium.extract(COHORT, **store(tables | {"person": pl.concat([person, person[:2]])}, engine))
    assert (found.table.height, [count for _, count in found.steps]) == (2, [3, 2, 2])
    for change in ({"race_concept_id": 8515}, {"year_of_birth": 2030}):
        twice = pl.concat([person, person.with_columns(**change)], how="vertical_relaxed")
        with pytest.raises(DataError, match="two rows that disagree"):
            rows(**store(tables | {"person": twice}, engine))


def test_omop_descendants_and_codes_filed_in_another_table(store):
    tables = omop([Patient()] * 4) | frames(
        {name: OMOP[name] for name in ("concept", "concept_ancestor", "condition_occurrence", "observation")},
        {
            "concept": [(77, "Observation", "ICD10CM", "W19.XXXA")],
            "concept_ancestor": [(10, 11), (9, 10), (9, 12)],
            "condition_occurrence": [(1, 10, on(0)), (2, 11, on(0)), (3, 12, on(0))],
            "observation": [(4, 500, on(0), "", 77)],
        },
    )
    text = """
        index.date = 2020-01-01
        codes.tree = { concepts = 10, domain = "condition" }
        codes.own = { concepts = [10, 99], domain = "condition", descendants = false }
        codes.fall.icd10 = "W19*"
        outcomes = { sets = ["tree", "own", "fall"], pre = [-1, -1], post = [0, 0] }"""
    found = cohortium.extract(definition(text), **store(tables))
    assert found.table.select("^.*_post$").rows() == [(1, 1, 0), (1, 0, 0), (0, 0, 0), (0, 0, 1)]
    assert found.unmatched == {"own": ["concept 99"]}


def test_omop_text_codes_that_both_icd_versions_have_go_by_their_date(store):
    patients = [Patient([Record("icd9", "V15.88", day)], [(-9999, 9)]) for day in (-1554, -1553)]  # 1 October 2015
    found = rows(**store(omop(patients, False)), cohort=definition('index.first = "a"\ncodes.a.icd9 = "V15.88"'))
    assert found == [("1", on(-1554))]


def test_pcornets_further_tables(store):
    names = ("vital", "obs_clin", "med_admin", "immunization", "diagnosis")
    tables = pcornet([Patient()] * 2) | frames(
        {name: PCORNET[name] for name in names},
        {
            "vital": [("1", on(0), None, None, 50.0)],
            "obs_clin": [("2", on(0), "8302-2", "LC", 150.0, "cm")],
            "med_admin": [("1", on(-3), "123", "RX"), ("2", on(-3), "123", "OT")],
            "immunization": [("1", on(-4), "208", "CX", "ER"), ("2", None, "208", "CX", "CP", on(-4))],
            "diagnosis": [("1", on(-9), "A01", "10", on(-5)), ("2", on(-9), "A01", "10")],
        },
    )
    text = """
        index.date = 2020-01-01
        codes = { height = { loinc = "8302-2", units = "cm" }, a.icd10 = "A01", drug.rxnorm = "123", shot.cvx = "208" }
        columns.height = { latest = "height", window = [0, 0] }"""
    text += "".join(f'\ncolumns.{n} = {{ days_since = "{n}", window = [-9, 0] }}' for n in ("a", "drug", "shot"))
    found = rows(**store(tables), cohort=definition(text))
    assert [row[2:] for row in found] == [(127.0, 5, 3, None), (150.0, 9, None, 4)]


@pytest.mark.parametrize("engine", ["duckdb", "postgres"])
def test_the_connection_cannot_write(store, engine):
    place = store(omop(PATIENTS), engine)
    with pytest.raises(DataError, match=r"read-only"), connect(place["database"], Location(place.get("schema"))) as db:
        db.rows(f"DELETE FROM {db.describe('person', False).sql}")


def test_the_database_is_left_as_it_was(store):
    def contents(folder):
        return {path: hashlib.sha256(path.read_bytes()).digest() for path in folder.iterdir()}

    file = store(omop(PATIENTS), "duckdb")["database"]
    before = contents(file.parent)
    assert rows(file) == ROWS
    with pytest.raises(DataError, match="part of the database"):
        cohortium.extract(COHORT, file.parent).save(file.parent / "person.parquet")
    assert contents(file.parent) == before


def test_a_failure_inside_the_query_is_a_message(store):
    file = store(omop(PATIENTS), "duckdb")["database"]
    with duckdb.connect(file) as connection:
        connection.execute("ALTER TABLE death RENAME TO old")
        connection.execute("CREATE VIEW death AS SELECT person_id, ('x' || person_id)::DATE AS death_date FROM person")
    with pytest.raises(DataError, match=r"(?s)could not be queried.*x\d"):
        rows(file)


@pytest.mark.parametrize("password", ["s3cret-word", "s3cret@word", "s3cret/word", "s3cret%zzword", "s3cret word"])
def test_a_wrong_password_is_not_repeated(postgres, password):
    server = urlsplit(postgres[0])
    for address in (
        f"postgresql://{server.username}:{password}@{server.hostname}:{server.port}/absent",
        f"postgresql://{server.hostname}:{server.port}/absent?password={password}",
        f"postgress://{server.username}:{password}@{server.hostname}:{server.port}/absent",
    ):
        with pytest.raises(DataError) as error:
            rows(address)
        assert not re.search(r"s3cret|[-@/z ]word\b", str(error.value))
        assert error.value.__suppress_context__ or error.value.__context__ is None


def test_the_printed_sql_is_the_whole_query_and_holds_no_password(store, postgres, command, tmp_path):
    place = store(omop(PATIENTS), "postgres")
    (tmp_path / "cohort.toml").write_text(TEXT)
    printed = command("extract", "cohort.toml", "--database", place["database"], "--schema", place["schema"], "--sql")
    assert (urlsplit(place["database"]).password or "://") not in printed.stdout + printed.stderr
    for script in (printed.stdout, review(COHORT, engine="postgres", schema=place["schema"])):
        answers = postgres[1].execute(script)
        while answers.description is None:
            answers.nextset()
        assert sorted((str(row[3]), *row[4:]) for row in answers if row[0] == 0) == ROWS


@pytest.mark.parametrize("model", ["omop", "pcornet"])
def test_more_outcomes_add_no_scans(model):
    def tables_read(n_outcomes):
        names = [f"s{n}" for n in range(n_outcomes)]
        text = "".join(f'\ncodes.{name}.icd10 = "B{n:02}*"' for n, name in enumerate(names))
        cohort = definition(f"{TEXT}{text}\noutcomes = {{ sets = {names}, pre = [-9, -1], post = [1, 9] }}")
        return sorted(
            table.name for table in sqlglot.parse_one(review(cohort, model=model)).find_all(sqlglot.exp.Table)
        )

    assert tables_read(5) == tables_read(55) == tables_read(200)


def test_the_command(store, command, tmp_path):
    (tmp_path / "cohort.toml").write_text(TEXT)
    (tmp_path / "site.toml").write_text(f"database = '{store(omop(PATIENTS))['database']}'\ndata = 'out/table.parquet'")
    done = command("extract", "cohort.toml", "--flowchart", "flow.svg")
    assert "2  With a record of a (1 excluded)" in done.stdout
    assert command("extract", "cohort.toml", "--hash").stdout.strip() in done.stdout
    assert pl.read_parquet(tmp_path / "out/table.parquet").height == 2
    assert set(re.findall(r">(n [^<]*)<", (tmp_path / "flow.svg").read_text())) == {"n &lt;5"}


@pytest.mark.parametrize("before", [[], ["cohort.toml"]])
def test_an_address_in_the_wrong_place_is_not_repeated(command, before):
    failed = command("extract", *before, "postgresql://me:s3cret@/cdm")
    assert failed.returncode == 1
    assert "--database" in failed.stderr and "s3cret" not in failed.stderr
