"""One table, saved in many ways, is read as the same table."""

import datetime
import gzip
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cohortium.errors import DataError
from cohortium.study import Column
from cohortium.tables import read_excel
from cohortium.tables.check import check_table
from cohortium.tables.read import read_table

COLUMNS = [
    Column("site", "label", ignore_case=True),
    Column("follow_up", "non-negative"),
    Column("event", "binary"),
    Column("dose"),
    Column("stage", "category", ("None", "01", "très élevé")),
]
HEADER = ["id", "site", "follow_up", "event", "dose", "stage"]
ROWS = [
    ["p1", "Genève", 12.5, 1, 0.000000123456789012, "None"],
    ["p2", "Genève", 300, 0, None, "01"],
    ["p3", "Bern", 1.125, 1, -2.75, "très élevé"],
    ["p4", "Bern", 0, 0, 1500, None],
    ["p5", "Genève", 7, 1, 3, "01"],
]
FRAME = pl.DataFrame(ROWS, HEADER, orient="row")
CSV = FRAME.write_csv()
SEMICOLONS = FRAME.write_csv(separator=";", decimal_comma=True)


def checked(source, columns=COLUMNS):
    return check_table(read_table(source, columns), columns)


def assert_is_the_table(source):
    table = checked(source)
    assert [table.labels["site"][code] for code in table.columns["site"]] == FRAME["site"].to_list()
    for name in ("follow_up", "event", "dose"):
        np.testing.assert_array_equal(table.columns[name], FRAME[name].to_numpy())
    assert table.columns["stage"].tolist() == [0, 1, 2, -1, 1]
    assert {name: mask.nonzero()[0].tolist() for name, mask in table.missing.items()} == {"dose": [1], "stage": [3]}


def refusal(source, columns=COLUMNS):
    with pytest.raises(DataError) as caught:
        checked(source, columns)
    return str(caught.value)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.fixture
def workbook(tmp_path):
    def save(**sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            sheet.sheet_state = "hidden" if title == "hidden" else "visible"
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "table.xlsx")
        return tmp_path / "table.xlsx"

    return save


TEXTS = {
    "plain": CSV,
    "tabs": FRAME.write_csv(separator="\t"),
    "bars": FRAME.write_csv(separator="|"),
    "semicolons and decimal commas": SEMICOLONS,
    "semicolons and decimal points": FRAME.write_csv(separator=";"),
    "quoted decimal commas": FRAME.write_csv(decimal_comma=True),
    "all quoted": FRAME.write_csv(quote_style="always"),
    "Windows line ends": CSV.replace("\n", "\r\n"),
    "old Mac line ends": CSV.replace("\n", "\r"),
    "mixed line ends": CSV.replace("\n", "\r", 1).replace("\n", "\r\n", 1),
    "no last line end": CSV.rstrip(),
    "sep line": "sep=;\r\n" + SEMICOLONS,
    "title": 'Export of 1 May, "final"; 5" really\n\nsite,all\n' + CSV,
    "padded title": "Study 7;;;;;\n;;;;;\n" + SEMICOLONS,
    "empty rows": "\n\n" + CSV.replace("p3", "\n,,,,,\n   \np3") + ",,,,,\n\n",
    "empty rows of full width": CSV.replace("p3", ",,,,,\np3") + " , ,,,,\n",
    "comment": CSV.replace("p3", "# second ward\np3"),
    "separator ends each line": CSV.replace("\n", ",\n"),
    "separator ends each row": CSV.replace("\n", ",\n").replace(",\n", "\n", 1),
    "separator ends the header": CSV.replace("\n", ",\n", 1),
    "spaces": CSV.replace(",", " , "),
    "spaces before quotes": FRAME.write_csv(quote_style="always").replace(",", ", "),
    "header in other words": CSV.replace("site,follow_up,event", " SITE,Follow-up\u00a0,Event "),
    "levels in another case": CSV.replace("très élevé", " TRÈS  ÉLEVÉ").replace("None", "none"),
    "site in another case": CSV.replace("p5,Genève", "p5,GENÈVE. "),
    "decomposed accents": CSV.replace("è", "e\u0300").replace("Gene\u0300ve", "Genève"),
    "separator, quote and line end in a cell": CSV.replace("p2", '"a, ""b""\nc"'),
    "inches": CSV.replace("p1", "5'11\"").replace("p3", "6'1\""),
    "typographic minus": CSV.replace("-2.75", "\u22122.75"),
    "spaced thousands": SEMICOLONS.replace("1500,0", "1\u202f500,0"),
    "comma thousands": CSV.replace("1500.0", '"1,500.0"'),
    "point thousands": SEMICOLONS.replace("1500,0", "1.500,0"),
    "zeros lost in a spreadsheet": CSV.replace(",01", ",1"),
    "yes and no": FRAME.with_columns(event=pl.Series(["Yes", "no", "YES", "No", "yes"])).write_csv(),
    "true and false": FRAME.with_columns(event=pl.Series(["TRUE", "FALSE"] * 2 + ["True"])).write_csv(),
    "t and f": FRAME.with_columns(event=pl.Series(list("tftft"))).write_csv(),
    **{f"missing as {mark}": FRAME.write_csv(null_value=mark) for mark in ("NA", "NULL", ".", "n/a", "#N/A", "nan")},
}


@pytest.mark.parametrize("name", TEXTS)
def test_text(saved, name):
    assert name == "plain" or TEXTS[name] != CSV
    assert_is_the_table(saved(TEXTS[name]))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "latin-1"])
def test_encodings(saved, encoding):
    assert_is_the_table(saved(SEMICOLONS.encode(encoding)))


@pytest.mark.parametrize(
    ("encoding", "level"), [("cp1250", "Łódź"), ("cp1251", "женский"), ("cp932", "女性"), ("cp1252", "Señora")]
)
def test_the_levels_settle_the_code_page(saved, encoding, level):
    path = saved(("kind,n\n" + "a,1\n" * 500 + f"{level},2\n").encode(encoding))
    assert checked(path, [Column("kind", "category", ("a", level))]).columns["kind"][-1] == 1


@pytest.mark.parametrize("name", ["table.xls", "TABLE.TXT", "no ending", "ward [3].csv", "病院.csv"])
def test_file_names(saved, name):
    assert_is_the_table(saved(CSV, name))


@pytest.mark.parametrize("late", ["NA", "na", " 7 ", "7.0"])
def test_a_spelling_that_first_occurs_far_down(saved, late):
    table = checked(saved("id,dose\n" + "p,1\n" * 1000 + f"p,{late}\n"), [Column("dose")])
    np.testing.assert_array_equal(table.columns["dose"][-2:], [1, np.nan if "n" in late.lower() else 7])


def test_a_declared_level_is_never_missing(saved):
    columns = [Column("region", "category", ("NA", "EU")), Column("age")]
    table = checked(saved("region,age\nNA,NA\nEU,3\nNULL,4\n"), columns)
    assert table.columns["region"].tolist() == [0, 1, -1]
    assert table.missing["age"].tolist() == [True, False, False]


def test_a_patient_with_no_wanted_value_is_not_an_empty_row(saved):
    table = checked(saved("a,note,dose\n,x,\n,,\n1,y,2\n"), [Column("dose")])
    assert table.missing["dose"].tolist() == [True, False]


def test_only_wanted_columns_are_kept(saved):
    assert read_table(saved(CSV), ["dose", "absent"]).frame.columns == ["dose"]
    assert read_table(saved("Export\n\n" + SEMICOLONS)).frame.columns == HEADER


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (CSV.replace("12.5", "12,5"), "row 2 has 7 cells, but the header has 6"),
        (CSV.replace("p4,Bern,0.0", "p4,Bern,0,0"), "row 5 has 7 cells"),
        (CSV.replace("p2", "p,2").replace("p3,", ""), "row 3 has 7 cells"),
        (CSV[:-8], "row 6 has 4 cells"),
        (CSV + "(5 rows)\n", "row 7 has 1 cell,"),
        (CSV.replace("p2", 'a"b,c"d'), "row 3 has 7 cells"),
        (CSV.replace(",None", ',"None'), "row 2 has a quotation mark"),
        (CSV + "Total,Bern,320,1,1500,\n", 'row 7 starts with "Total"'),
        (CSV + "Mean,Bern,64,1,300,\nSD,Bern,9,0,20,\n", 'row 7 starts with "Mean"'),
        (CSV.splitlines(keepends=True)[-1] + CSV, "row 1 looks like data, but stands above the header"),
        (CSV.replace("id,", "dose,"), '2 columns could be "dose"'),
        (CSV.partition("\n")[2], "none of the study's columns"),
        (CSV.replace("follow_up", "Follow-up (days)"), 'If it is "Follow-up (days)", rename that.'),
        (CSV.replace("p2", "p\0"), "null bytes"),
        ("", "is empty"),
        ("\n\n", "It has no header"),
        (gzip.compress(CSV.encode()), "is compressed"),
        (b"PAR1 cut off", "is damaged"),
        (b"PK\x03\x04 cut off", "cannot be read as a workbook"),
        ("c," * 60_000 + "dose\n", "the limit is 50,000"),
    ],
    ids=lambda value: value if isinstance(value, str) and 0 < len(value) < 60 else "",
)
def test_files_that_cannot_be_trusted(saved, text, expected):
    message = refusal(saved(text))
    assert expected in message
    assert "table.csv" in message


def test_paths_that_are_not_tables(tmp_path, saved):
    assert "Check the path" in refusal(tmp_path / "absent.csv")
    assert "is not a file" in refusal(tmp_path)
    assert "not int" in refusal(7)
    for name in ("table.dta", "table.sas7bdat", "table.xpt", "table.parquet"):
        assert "is damaged" in refusal(saved(CSV, name))


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("dose,b\n1,1\nx,1\n", 3),
        ("Title\n\ndose,b\n1,1\nx,1\n", 5),
        ("dose,b\n\n1,1\n,\nx,1\n", 5),
        ('dose,b\n1,"two\nlines"\nx,1\n', 3),
        ("sep=,\ndose,b\n1,1\nx,1\n", 3),
    ],
)
def test_rows_are_counted_as_in_a_spreadsheet(saved, text, row):
    assert f'"x" (in row {row})' in refusal(saved(text), [Column("dose")])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('dose,b\n"1,234",1\n950,1\n', '"1,234" (in row 2)'),
        ('dose,b\n"1,234",1\n2.5,1\n', '"1,234" (in row 2)'),
        ("dose;b\n1,234;1\n950;1\n", '"1,234" (in row 2)'),
        ("dose;b\n1.234;1\n950;1\n", '"1.234" (in row 2)'),
        ("dose;b\n1.234;0,5\n950;1\n", '"1.234" (in row 2)'),
        ("dose;b\n1,5;1\n2,5;1\n2.5;1\n", '"2.5" (in row 4)'),
        ('dose,b,c\n"1,234","1,2",x\n950,1,y\n', '"1,234" (in row 2)'),
        ("dose,b\n<18.5,1\n20,1\n", '"<18.5" (in row 2)'),
        ("dose;b\n1,234;0,5\n950;1\n", [1.234, 950]),
        ("dose;icd9\n1.234;401.9\n950;428.0\n", '"1.234" (in row 2)'),
        ("dose\twards\n1,234\t1,2\n950\t3\n", '"1,234" (in row 2)'),
        ("dose;b\n1.234;0.5\n9.5;1\n", [1.234, 9.5]),
        ("dose,b\n1.234,1\n950,1\n", [1.234, 950]),
        ('dose,b\n"1,234",1\n"1,000,000",1\n', [1234, 1e6]),
        ("dose;b\n1.234;1\n2.000,5;1\n", [1234, 2000.5]),
        ("dose;b\n0,125;1\n1,5E+03;1\n", [0.125, 1500]),
    ],
)
def test_decimals_or_thousands(saved, text, expected):
    if isinstance(expected, str):
        assert expected in refusal(saved(text), [Column("dose")])
    else:
        assert checked(saved(text), [Column("dose")]).columns["dose"].tolist() == expected


def test_decimal_commas_in_text_cells_make_points_ambiguous(workbook, saved):
    for path in (workbook(data=[["dose", "days"], ["0,5", "1.234"]]), saved('dose,days\n"0,5",1.234\n')):
        assert '"1.234" (in row 2)' in refusal(path, [Column("dose"), Column("days")])


def test_excel(workbook):
    rows = [[None, *row] for row in (HEADER, *ROWS[:2], [], *ROWS[2:])]
    rows[2][5] = "NA"
    assert_is_the_table(workbook(notes=[["site", "Bern"]], hidden=rows, data=[[], ["Title"], [], *rows]))


def test_excel_mistakes(workbook, monkeypatch):
    table = [HEADER, *ROWS]
    assert 'the sheets "north", "south"' in refusal(workbook(north=table, south=table))
    dated = [[], *table, [], ["p6", "Bern", datetime.date(2020, 5, 1), True, "None", "01"]]
    message = refusal(workbook(data=dated))
    assert '"2020-05-01 00:00:00" (in row 9)' in message
    assert '"None" (in row 9)' in message
    assert "row 1 looks like data" in refusal(workbook(data=[*ROWS[:2], HEADER, *ROWS[2:]]))
    assert "no visible sheet" in refusal(workbook(empty=[]))
    monkeypatch.setattr(read_excel, "MAX_UNPACKED_BYTES", 100)
    assert "unpacks to over" in refusal(workbook(data=table))


def test_a_stray_cell_in_the_far_corner(workbook):
    path = workbook(data=[HEADER, *ROWS])
    book = openpyxl.load_workbook(path)
    book.active["XFD1048576"].number_format = "0.00"
    book.save(path)
    assert checked(path).n_rows == len(ROWS)
    book.active["XFD1048576"] = 1
    book.save(path)
    assert "Delete stray cells" in refusal(path)


def test_an_archive_is_not_a_workbook(tmp_path):
    with zipfile.ZipFile(tmp_path / "table.zip", "w") as archive:
        archive.writestr("table.csv", CSV)
    assert "unpack it" in refusal(tmp_path / "table.zip")


@pytest.mark.parametrize("suffix", [".parquet", ".dta", ".xpt", ".sav"])
def test_typed_files(tmp_path, suffix):
    write = {
        ".parquet": pl.DataFrame.write_parquet,
        ".dta": pyreadstat.write_dta,
        ".xpt": pyreadstat.write_xport,
        ".sav": pyreadstat.write_sav,
    }[suffix]
    write(FRAME.rename(str.upper), tmp_path / f"table{suffix}")
    assert_is_the_table(tmp_path / f"table{suffix}")


@pytest.mark.parametrize("levels", [("male", "female"), ("2", "1")])
def test_a_study_may_name_stata_labels_or_their_codes(tmp_path, levels):
    labels = {"sex": {1: "female", 2: "male"}, "site": {7: "Bern"}}
    frame = pd.DataFrame({"sex": [1, 2, 2], "site": [7, 7, 7]})
    frame.to_stata(tmp_path / "table.dta", value_labels=labels)
    table = checked(tmp_path / "table.dta", [Column("sex", "category", levels), Column("site", "label")])
    assert table.columns["sex"].tolist() == [1, 0, 0]
    assert table.labels["site"] == ["Bern"]


PANDAS = FRAME.to_pandas()
FRAMES = {
    "polars": FRAME,
    "lazy": FRAME.lazy(),
    "arrow": FRAME.to_arrow(),
    "polars categories": FRAME.cast({"site": pl.Categorical, "event": pl.Boolean}).with_columns(
        pl.col("stage").cast(pl.Enum(["unused", "très élevé", "01", "None"])), pl.col("dose").fill_null(np.nan)
    ),
    "polars decimals": FRAME.cast({"follow_up": pl.Decimal(10, 3), "event": pl.UInt8}),
    "polars text": FRAME.cast(pl.String),
    "pandas": PANDAS,
    "pandas objects": PANDAS.astype(object),
    "pandas categories": PANDAS.astype("category"),
    "pandas booleans": PANDAS.astype({"event": bool}),
    "pandas nullable": PANDAS.astype({"event": "boolean", "dose": "Float64", "stage": "string[python]"}),
    "pandas on arrow": PANDAS.convert_dtypes(dtype_backend="pyarrow"),
    "pandas sparse": PANDAS.astype({"event": "Sparse[int]", "dose": "Sparse[float]"}),
    "pandas index": PANDAS.set_index(["site", "id"]),
    "pandas odd columns": PANDAS.assign(junk=[[1], {}, None, 2, "x"]).rename(columns={"id": 0}),
}


@pytest.mark.parametrize("name", FRAMES)
def test_frames(name):
    assert_is_the_table(FRAMES[name])


def test_numbers_in_a_frame_are_not_copied():
    values = np.arange(1000.0)
    for frame in (pl.DataFrame({"dose": values}), pd.DataFrame({"dose": values}, copy=False)):
        assert np.shares_memory(checked(frame, [Column("dose")]).columns["dose"], values)


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, len(CSV)), st.integers(0, 3), st.text(',;"\r\n\t .1aé\0', max_size=2))))
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, edits):
    text = CSV
    for at, removed, added in edits:
        text = text[:at] + added + text[at + removed :]
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    path.write_bytes(text.encode())
    try:
        table = checked(path)
    except DataError as error:
        assert "damaged.csv" in str(error)
    else:
        assert {len(values) for values in table.columns.values()} == {table.n_rows}


@settings(max_examples=150)
@given(
    st.lists(st.tuples(st.text(',;"\r\n\t a', max_size=5), st.floats(-1e30, 1e30)), min_size=1, max_size=8),
    st.sampled_from(",\t|"),
)
def test_any_note_beside_a_number_leaves_it_unchanged(tmp_path_factory, rows, separator):
    path = tmp_path_factory.getbasetemp() / "notes.csv"
    pd.DataFrame(rows, columns=["note", "dose"]).to_csv(path, sep=separator, index=False, lineterminator="\r\n")
    assert checked(path, [Column("dose")]).columns["dose"].tolist() == [dose for _, dose in rows]
