import re

import pytest
from cohorts.charts import EXAMPLES, definition

from cohortium.cohorts.language import CodeSet, Column, Criterion, Definition, FollowUp
from cohortium.cohorts.language.definition import Index, Observation, Outcomes
from cohortium.errors import StudyError

BASE = 'index.first = "a"\ncodes.a.icd10 = "A01*"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE + 'sql = "SELECT 1"', '"sql" is not a known key'),
        (BASE + 'columns.x = { has = "aa", window = [0, 1] }', 'column "x" names "aa".*Did you mean "a"'),
        (BASE + 'columns.x = { has = "a" }', "needs a window"),
        (BASE + 'columns.x = { has = "a", window = [-1, -365] }', "Days before the index are negative"),
        (BASE + 'columns.x = { has = "a", window = ["1/2/2020", 0] }', "cannot end a window"),
        pytest.param(BASE + f'columns.x = {{ person = "age", bands = {list(range(60_000))} }}', "limit", id="bands"),
        (BASE + 'columns.x = { has = "a", window = "before" }', r"not in \[windows\]"),
        (BASE + 'columns.x = { has = "a", count = "a", window = [0, 1] }', "It has has and count"),
        (BASE + 'columns.x = { latest = "a", window = [0, 1] }', "must name their unit"),
        (BASE + 'columns.x = { person = "age", bands = [5, 1] }', "above the one before"),
        (BASE + 'columns.x = { person = "race", only = "NHW" }', "The levels are White"),
        (BASE + 'columns.person_id.person = "age"', 'two columns would be named "person_id"'),
        (BASE + 'criteria = [{ label = "x", person = "sex", one_of = "Female" }]', "which are F, M"),
        (BASE + 'criteria = [{ label = "x", person = "age" }]', "needs a test"),
        (BASE + 'criteria = [{ label = "x", observed = [-inf, 0] }]', "two ends"),
        (BASE + 'follow_up = { outcome = "a" }', "until.* is missing"),
        (BASE + 'observation.deaths = false\nfollow_up = { outcome = "death", until = 2020-01-01 }', "deaths = false"),
        (BASE + "index.window = [-1, 0]", "calendar dates"),
        (BASE + "index.date = 2020-01-01", "exactly one of date, first and random"),
        (BASE + "codes.b.icd9 = 290.40", "needs double quotes"),
        (BASE + 'codes.b.icd10 = "G30.x"', r"end it with \*"),
        (BASE + 'codes.b.icd10 = "I20-I25"', "looks like a range"),
        (BASE + 'codes.b.icd10 = "G30.0, G30.1"', "several codes"),
        (BASE + 'codes.b = { icd10 = "G30", rxnorm = "1" }', "mixes condition and drug"),
        (BASE + "codes.b.concepts = 1", "Add a domain"),
        (BASE + 'codes.b = { loinc = "1-1", at_least = 3 }', "must name their unit"),
        ('index.random = "a"\ncodes.a.icd10 = "A01"', '"random" and "seed" go together'),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(StudyError, match=message):
        definition(text)


def test_the_manual_names_every_key():
    manual = (EXAMPLES.parents[1] / "docs" / "extract.md").read_text(encoding="utf-8")
    sections = (CodeSet, Column, Criterion, Definition, FollowUp, Index, Observation, Outcomes)
    assert not [key for each in sections for key in each.model_fields if not re.search(rf"`\[*{key}\b", manual)]


def test_a_long_odd_code_is_read_quickly():
    code = "A  " * 5_000 + "!"
    assert definition(f'{BASE}codes.b.icd10 = "{code}"').codes["b"].icd10 == (code,)


def test_the_hash_follows_the_meaning_and_not_the_layout(tmp_path):
    original = (EXAMPLES / "gi-bleed.toml").read_text()

    def hash_of(text):
        (tmp_path / "copy.toml").write_bytes(text.encode())
        return Definition.load(tmp_path / "copy.toml").hash

    # Stored studies hold this value, so no release may change it.
    pinned = "411f9f6c2a6890edf845af65ba4d6536ca0c417a5e4d3fe028ee41bb3f004b67"
    relaid = original.replace(" = ", "=").replace('outcome="bleed"', 'first_day=1\noutcome=["bleed"]')
    relaid = relaid.replace("2019-07-03", '"2019-07-03"')
    assert hash_of(original) == hash_of(f"\ufeff# Note\n{relaid}".replace("\n", "\r\n")) == pinned
    edits = [
        ("-365, 0", "-364, 0"),
        ("192671", "192672"),
        ("= 35", "= 36"),
        ("lacks =", "has ="),
        ("= false", "= true"),
    ]
    assert len({pinned, *(hash_of(original.replace(*edit)) for edit in edits)}) == len(edits) + 1
