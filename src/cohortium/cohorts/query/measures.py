"""Measures as SQL. They share a few passes over `records`, each of which gives one row for each patient."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date

from cohortium.cohorts.dialects import Dialect, case, nested, select, where
from cohortium.cohorts.language import Column, Criterion, Definition, Measure, Window
from cohortium.cohorts.query.bits import Bits, any_of
from cohortium.cohorts.query.records import Stage

# A birth date that lacks its day is taken as the 1st, and one that lacks its month as 15 June, as OMOP advises.
_BIRTHDAY = case([("birth_month IS NULL", 615)], "birth_month * 100 + COALESCE(birth_day, 1)")
_YEARS = f"index_year - birth_year - {case([(f'index_month * 100 + index_day_of_month < {_BIRTHDAY}', 1)], 0)}"
AGE = case([("birth_year = index_year", 0)], _YEARS)
RACE_ETHNICITY = case(
    [
        ("ethnicity = 'Hispanic'", "'Hispanic'"),
        ("race = 'White'", "'NHW'"),
        ("race = 'Black'", "'NHB'"),
        ("race IN ('Asian', 'Pacific Islander')", "'AAPI'"),
        ("race = 'American Indian'", "'AIAN'"),
    ]
)


@dataclass
class Pass:
    """Summaries of a patient's records that are worked out together."""

    name: str
    purpose: str
    summaries: dict[str, str] = field(default_factory=dict)
    """Each one's name, by its SQL."""
    sets: dict[str, None] = field(default_factory=dict)

    def add(self, summary: str, sets: Iterable[str]) -> str:
        self.sets |= dict.fromkeys(sets)
        return self.summaries.setdefault(summary, f"{self.name}_{len(self.summaries) + 1}")


class Measures:
    def __init__(self, definition: Definition, bits: Bits, dialect: Dialect) -> None:
        self.definition, self.bits, self.dialect = definition, bits, dialect
        self.history = Pass("history", "The code sets that a patient has in each window, and first and last days.")
        self.counts = Pass("counts", "How many different days or codes a patient has in a window.")
        self.readings = Pass("readings", "A patient's latest results. Several on one day give their midpoint.")
        self.last_days: dict[str, str] = {}

    def within(self, window: Window | str | None) -> str:
        first, last = self.definition.span(window)
        limits = [f"day {sign} {self.day(end)}" for sign, end in ((">=", first), ("<=", last)) if end is not None]
        return " AND ".join(limits) or "day IS NOT NULL"

    def day(self, end: int | date) -> str:
        if isinstance(end, date):
            return self.dialect.fixed_day(end)
        return f"index_day {'-' if end < 0 else '+'} {abs(end)}" if end else "index_day"

    def has(self, sets: Iterable[str], window: Window | str | None) -> str:
        names = list(sets)
        tests = []
        for word, mask in self.bits.masks(names).items():
            seen = self.history.add(f"BIT_OR({case([(self.within(window), f'sets{word}')])})", names)
            tests.append(f"(COALESCE({seen}, 0) & {mask}) <> 0")
        return any_of(tests)

    def extreme_day(self, extreme: str, sets: Iterable[str], window: Window | str | None) -> str:
        names = list(sets)
        return self.history.add(f"{extreme}({case([(self._chosen(names, window), 'day')])})", names)

    def value(self, measure: Measure) -> str:
        window = measure.window
        match measure.kind:
            case "has":
                return case([(self.has(measure.has, window), 1)], 0)
            case "lacks":
                return case([(self.has(measure.lacks, window), 0)], 1)
            case "count":
                return self._count(measure)
            case "latest":
                return self._latest(measure)
            case "days_since":
                return f"(index_day - {self.extreme_day('MAX', measure.days_since, window)})"
            case "first_of":
                levels = measure.first_of.items()
                return case((self.has(sets, window), self.dialect.literal(level)) for level, sets in levels)
            case "latest_of":
                latest = self.extreme_day("MAX", measure.code_sets, window)
                return case(
                    (f"{self.extreme_day('MAX', sets, window)} = {latest}", self.dialect.literal(level))
                    for level, sets in measure.latest_of.items()
                )
        return self._person(str(measure.person))

    def column(self, column: Column) -> str:
        value = self.value(column)
        if column.bands:
            (lowest, _), *higher = column.band_starts.items()
            bands = [(f"{value} >= {self.dialect.number(start)}", name) for name, start in reversed(higher)]
            bands.append((f"{value} IS NOT NULL", lowest))
            value = case((test, self.dialect.literal(name)) for test, name in bands)
        if column.only:
            value = case([(f"{value} IN ({self.dialect.literals(column.only)})", value)])
        return f"COALESCE({value}, {self.dialect.literal(column.otherwise)})" if column.otherwise else value

    def criterion(self, criterion: Criterion) -> str:
        columns = self.definition.columns
        if criterion.has:
            return self.has(criterion.has, criterion.window)
        if criterion.lacks:
            return f"NOT {self.has(criterion.lacks, criterion.window)}"
        if criterion.known:
            return " AND ".join(f"{self.column(columns[name])} IS NOT NULL" for name in criterion.known)
        if criterion.observed:
            first, last = self.definition.span(criterion.observed)
            assert first is not None and last is not None
            return f"observed_from <= {self.day(first)} AND LEAST(observed_to, last_alive) >= {self.day(last)}"
        value = self.column(columns[criterion.column]) if criterion.column else self.value(criterion)
        if criterion.one_of:
            return f"{value} IN ({self.dialect.literals(criterion.one_of)})"
        return " AND ".join(f"{value} {sign} {self.dialect.number(limit)}" for sign, limit in criterion.limits)

    def passes(self) -> list[Pass]:
        return [each for each in (self.history, self.counts, self.readings) if each.summaries]

    def stages(self, from_records: str) -> Iterator[Stage]:
        for each in self.passes():
            rows = f"{from_records}\n{where('day <= last_alive', self.bits.test(each.sets))}"
            if each is self.readings:
                last_days = [f"{sql} OVER (PARTITION BY person) AS {name}" for sql, name in self.last_days.items()]
                columns = ["person", "index_day", "day", "reading", *(f"sets{word}" for word in self.bits.words)]
                rows = f"FROM {nested(select([*columns, *last_days], rows))} AS dated"
            summaries = [f"{sql} AS {name}" for sql, name in each.summaries.items()]
            yield Stage(each.name, each.purpose, select(["person", *summaries], rows, "GROUP BY person"))

    def _chosen(self, sets: Iterable[str], window: Window | str | None) -> str:
        return f"{self.bits.test(sets)} AND {self.within(window)}"

    def _count(self, measure: Measure) -> str:
        if measure.of == "sets":
            flags = (case([(self.has([name], measure.window), 1)], 0) for name in dict.fromkeys(measure.count))
            return f"({' + '.join(flags)})"
        counted = case([(self._chosen(measure.count, measure.window), "day" if measure.of == "days" else "code")])
        return f"COALESCE({self.counts.add(f'COUNT(DISTINCT {counted})', measure.count)}, 0)"

    def _latest(self, measure: Measure) -> str:
        """The midpoint, unlike a mean, is the same whatever is duplicated and whatever order the engine adds in."""
        chosen = f"{self._chosen(measure.latest, measure.window)} AND reading IS NOT NULL"
        last_day = self.last_days.setdefault(f"MAX({case([(chosen, 'day')])})", f"last_day_{len(self.last_days) + 1}")
        reading = case([(f"{self.bits.test(measure.latest)} AND day = {last_day}", "reading")])
        return self.readings.add(f"(MIN({reading}) + MAX({reading})) / 2", measure.latest)

    def _person(self, name: str) -> str:
        year, month = (f"CAST(index_{part} AS {self.dialect.text})" for part in ("year", "month"))
        derived = {
            "age": AGE,
            "race_ethnicity": RACE_ETHNICITY,
            "index_month": f"{year} || '-' || LPAD({month}, 2, '0')",
        }
        return f"({derived[name]})" if name in derived else name
