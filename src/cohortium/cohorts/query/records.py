"""From code sets to `records`: one row for each record that has a wanted code, with a bit for each of its sets."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from cohortium.cohorts.dialects import case, indent, nested, select, union, where
from cohortium.cohorts.language import CodeSet, Definition
from cohortium.cohorts.models.base import Code, ConceptSource, DataModel, Records, Source, TextSource
from cohortium.cohorts.query.bits import Bits

EXACT = -1


class Stage(NamedTuple):
    """One named step of the statement."""

    name: str
    purpose: str
    sql: str
    shared: bool = False
    """Used more than once, so worked out once and kept."""


class RecordSearch:
    def __init__(self, definition: Definition, model: DataModel) -> None:
        self.model, self.dialect = model, model.dialect
        self.sets = definition.used_sets()
        self.bits = Bits(self.sets)
        self.sources = list(model.sources(self.sets))
        self.keeps_values = any(measure.latest for _, measure in definition.measures())
        self.keeps_codes = any(measure.of == "codes" for _, measure in definition.measures())
        self.entries = [(name, entry) for name, codes in self.sets.items() for entry in model.entries(codes)]

    def stages(self) -> Iterator[Stage]:
        codes, concepts = [], []
        systems, has_descendants = set(), False
        for number, (name, entry) in enumerate(self.entries):
            ((word, flag),) = self.bits.masks([name]).items()
            owner = f"{number}, '{self.sets[name].record_domain}', {word}, {flag}"
            for meaning in entry.meanings:
                if isinstance(meaning, Code):
                    stem = meaning.code.removesuffix("*")
                    length = EXACT if stem == meaning.code else len(stem)
                    codes.append(f"({owner}, '{meaning.system}', {self.dialect.literal(stem)}, {length})")
                    systems.add(meaning.system)
                else:
                    concepts.append(f"({owner}, {meaning.id}, {int(meaning.descendants)})")
                    has_descendants |= meaning.descendants

        wanted = []
        if codes:
            purpose = f"The definition's codes. A prefix has its length, and a whole code has {EXACT}."
            yield Stage("listed_codes", purpose, _values(codes, "code_system, code, prefix"), shared=True)
            if spellings := self._spellings():
                yield Stage("spellings", "Each way in which the records write a code.", spellings, shared=True)
            wanted.append(self._matching_codes(self.model.vocabulary(systems), bool(spellings)))
        if concepts:
            yield Stage("listed_concepts", "The definition's OMOP concepts.", _values(concepts, "concept, descendants"))
            wanted.append(select([*_OWNER, "l.concept", "'' AS filed"], "FROM listed_concepts AS l"))
        if has_descendants:
            wanted.append(self._descendants())
        yield Stage("wanted", "The concepts that each listed code stands for.", union(wanted), shared=True)
        purpose = "The records that have a wanted code. Each code set is one bit."
        yield Stage("records", purpose, union(map(self._records, self.sources)), shared=True)

    def found_entries(self) -> str:
        """The numbers of the listed codes that some record has."""
        sets = [f"BIT_OR(sets{word}) AS sets{word}" for word in self.bits.words]
        seen = select(["concept", *sets], "FROM records", "GROUP BY concept")
        word = case((f"word = {word}", f"sets{word}") for word in self.bits.words)
        join = f"JOIN {nested(seen)} AS seen ON seen.concept = wanted.concept"
        return select(["entry"], "FROM wanted", join, where(f"({word} & flag) <> 0"), distinct=True)

    def _spellings(self) -> str | None:
        """Text codes get negative concept numbers, so that the rest need not tell them from OMOP's."""
        parts = []
        for number, source in enumerate(self.sources):
            if isinstance(source, TextSource):
                columns = [f"{source.written} AS written", f"{source.kind} AS kind"]
                distinct = select(columns, f"FROM {source.records.table}", where(source.records.where), distinct=True)
                tidy = select(["written", "kind", f"{_TIDY} AS code"], f"FROM {nested(distinct)} AS d")
                columns = [f"{number} AS origin", "written", "kind", f"{source.system} AS code_system"]
                parts.append(select(columns, f"FROM {nested(tidy)} AS t"))
        if not parts:
            return None
        concept = f"-DENSE_RANK() OVER (ORDER BY code_system, {_COMPARABLE}) AS concept"
        columns = ["origin", "written", "kind", "code_system", concept]
        return select(columns, f"FROM {nested(union(parts))} AS s", where("code_system IS NOT NULL"))

    def _matching_codes(self, vocabulary: str | None, has_spellings: bool) -> str:
        known = [vocabulary] if vocabulary else []
        known += [select(["concept", "code_system", "written", "'' AS filed"], "FROM spellings")] * has_spellings
        columns = ["concept", "code_system", f"{_COMPARABLE} AS code", "filed"]
        # Cutting each known code to each length in use makes a prefix search a join on equality.
        stem = case([(f"n.prefix = {EXACT}", "k.code")], "SUBSTR(k.code, 1, n.prefix)")
        return select(
            [*_OWNER, "k.concept", "k.filed"],
            f"FROM {nested(select(columns, f'FROM {nested(union(known))} AS w'))} AS k",
            "JOIN (SELECT DISTINCT code_system, prefix FROM listed_codes) AS n ON n.code_system = k.code_system",
            f"JOIN listed_codes AS l ON l.code_system = n.code_system AND l.prefix = n.prefix AND l.code = {stem}",
        )

    def _descendants(self) -> str:
        ancestry = self.model.schema.table("concept_ancestor", vocabulary=True)
        return select(
            [*_OWNER, f"{ancestry.integer('descendant_concept_id')} AS concept", "'' AS filed"],
            "FROM listed_concepts AS l",
            f"JOIN {ancestry.sql} ON {ancestry.integer('ancestor_concept_id')} = l.concept",
            where("l.descendants = 1"),
        )

    def _records(self, source: Source) -> str:
        records = source.records
        sets = [
            f"BIT_OR(CAST({case([(f'word = {word}', 'flag')], 0)} AS BIGINT)) AS sets{word}" for word in self.bits.words
        ]
        if isinstance(source, ConceptSource):
            # Older vocabularies shorten a mixed domain, as in Condition/Meas.
            filed_here = f"(record_domain = '{source.domain}' OR filed LIKE '%{source.domain[:3]}%')"
            lookup = select(["concept", *sets], "FROM wanted", where("concept >= 0", filed_here), "GROUP BY concept")
            match = f"m.concept = {source.concept}"
        else:
            lookup = select(
                ["s.written", "s.kind", "s.concept", *sets],
                "FROM spellings AS s JOIN wanted ON wanted.concept = s.concept",
                where(f"s.origin = {self.sources.index(source)}"),
                "GROUP BY s.written, s.kind, s.concept",
            )
            match = f"m.written = {source.written} AND m.kind = {source.kind}"
        columns = [f"{self.dialect.broadcast}{records.person} AS person"]
        columns += [f"CAST({records.day} AS INTEGER) AS day", "m.concept"]
        columns += [f"{self._sets_passed(records, word)} AS sets{word}" for word in self.bits.words]
        columns += [f"CAST({records.value} AS {self.dialect.double}) AS reading"] * self.keeps_values
        columns += [f"COALESCE(NULLIF({records.standard_concept}, 0), m.concept) AS code"] * self.keeps_codes
        join = f"JOIN {nested(lookup)} AS m ON {match}"
        return select(columns, f"FROM {records.table}", join, records.join, where(records.where))

    def _sets_passed(self, records: Records, word: int) -> str:
        """Clear the bit of each set whose tests of the result a record fails."""
        by_test = defaultdict(list)
        for name, codes in self.sets.items():
            by_test[" AND ".join(self._result_tests(codes, records))].append(name)
        masks = {test: mask for test, names in by_test.items() if (mask := self.bits.masks(names).get(word))}
        if not any(masks):
            return f"m.sets{word}"
        if not records.has_results:
            return f"m.sets{word} & {masks.get('', 0)}"
        passed = (case([(test, f"CAST({mask} AS BIGINT)")], 0) if test else str(mask) for test, mask in masks.items())
        return f"m.sets{word} & " + nested("\n| ".join(passed))

    def _result_tests(self, codes: CodeSet, records: Records) -> Iterator[str]:
        if codes.result:
            yield records.positive if codes.result == "positive" else records.negative
        if codes.units:
            yield f"{records.unit} IN ({self.dialect.literals(unit.upper() for unit in codes.units)})"
        for sign, limit in ((">=", codes.at_least), ("<", codes.below)):
            if limit is not None:
                yield f"{records.value} {sign} {self.dialect.number(limit)}"


_OWNER = ("l.entry", "l.record_domain", "l.word", "l.flag")
_TIDY = "UPPER(REPLACE(TRIM(written), '.', ''))"
# The twin in SQL of `language.codes.comparable`.
_COMPARABLE = case(
    [
        ("code_system = 'ndc'", f"REPLACE({_TIDY}, '-', '')"),
        ("code_system = 'cvx'", f"TRIM(LEADING '0' FROM {_TIDY})"),
    ],
    _TIDY,
)


def _values(rows: list[str], more_columns: str) -> str:
    listed = indent(",\n".join(rows))
    return f"SELECT * FROM (VALUES\n{listed}\n) AS v (entry, record_domain, word, flag, {more_columns})"
