"""Random queries that have one right answer, in SQL that Freshet and DuckDB share.

Every relation has the same three columns, so any query fits wherever a relation does.
Whatever depends on an order has one over all the columns, so only equal rows tie.
"""

from collections.abc import Callable
from random import Random

TABLES = ["t1", "t2", "t3"]
STREAMS = ["s1", "s2"]
TEXTS = ["''", "'a'", "'ab'", "'B'", "'é'"]
COMPARISONS = ["=", "<>", "<", "<=", ">", ">="]

# The aliases whose columns an expression may read.
Scope = list[str]


class Grammar:
    def __init__(self, random: Random) -> None:
        self.random = random
        self.names = 0
        # A stream that is joined to a table by name looks each row up only once.
        wrapped = [f"(SELECT a, b, s FROM {table})" for table in TABLES]
        self.sources = list(random.choice([TABLES, TABLES, STREAMS, STREAMS + wrapped]))

    def pick(self, *choices: str | Callable[[], str]) -> str:
        choice = self.random.choice(choices)
        return choice if isinstance(choice, str) else choice()

    def maybe(self, chance: float, text: Callable[[], str]) -> str:
        return text() if self.random.random() < chance else ""

    def name(self) -> str:
        self.names += 1
        return f"r{self.names}"

    def small(self) -> str:
        return str(self.random.randrange(4))

    def column(self, scope: Scope, names: str = "ab") -> str:
        return f"{self.random.choice(scope)}.{self.random.choice(names)}"

    def number(self, scope: Scope, depth: int = 0) -> str:
        if self.random.random() < 0.65:
            return self.column(scope)

        def inner() -> str:
            return self.number(scope)

        return self.pick(
            self.small,
            lambda: f"({inner()} {self.pick('+', '-')} {inner()})",
            lambda: f"({inner()} {self.pick('*', '/', '%')} 2)",
            lambda: f"{self.pick('COALESCE', 'NULLIF')}({inner()}, {inner()})",
            lambda: f"LENGTH({self.text(scope)})",
            lambda: f"CASE {inner()} WHEN 1 THEN {inner()} ELSE {inner()} END",
            lambda: f"CASE WHEN {self.condition(scope, depth)} THEN {inner()} END",
            *[lambda: self.scalar(scope, depth - 1)] * (4 if depth > 0 else 0),
        )

    def text(self, scope: Scope) -> str:
        column = self.column(scope, "s")
        return self.pick(
            *[column] * 6,
            f"LOWER({column})",
            f"COALESCE({column}, {self.pick(*TEXTS)})",
            f"({column} || {self.column(scope)}::VARCHAR)",
        )

    def condition(self, scope: Scope, depth: int = 0) -> str:
        def inner() -> str:
            return self.condition(scope, depth)

        if depth > 0 and self.random.random() < 0.4:
            return self.quantified(scope, depth - 1)
        left, negation = self.number(scope), self.pick("", "NOT ")
        return self.pick(
            lambda: f"{left} {self.pick(*COMPARISONS)} {self.number(scope, depth)}",
            lambda: f"{left} {self.pick(*COMPARISONS)} {self.small()}",
            lambda: f"{self.text(scope)} {self.pick(*COMPARISONS)} {self.pick(*TEXTS)}",
            lambda: f"{self.text(scope)} {negation}LIKE 'a%'",
            f"{left} IS {negation}NULL",
            f"{left} {negation}BETWEEN 1 AND 3",
            f"{left} {negation}IN (0, 2, {self.pick('3', '3', 'NULL')})",
            lambda: f"({left} IS {negation}DISTINCT FROM {self.number(scope)})",
            lambda: f"({inner()} {self.pick('AND', 'OR', 'OR')} {inner()})",
            lambda: f"NOT ({inner()})",
        )

    def correlated(self, outer: Scope, depth: int) -> tuple[str, Scope]:
        """A subquery's FROM and WHERE, which mostly read the enclosing queries."""
        source, scope = self.source(depth)
        conditions = [
            self.maybe(0.6, lambda: f"{self.column(scope)} = {self.number(outer)}"),
            self.maybe(0.3, lambda: f"{self.column(scope)} < {self.number(outer)}"),
            self.maybe(0.4, lambda: self.condition(scope + outer, depth)),
        ]
        where = " AND ".join(filter(None, conditions)) or "TRUE"
        return f"FROM {source} WHERE {where}", scope

    def scalar(self, outer: Scope, depth: int) -> str:
        rest, scope = self.correlated(outer, depth)
        column = self.column(scope)
        return self.pick(
            *[f"(SELECT {self.aggregate(scope)} {rest})"] * 3,
            f"(SELECT {column} {rest} ORDER BY {column}{self.direction()} LIMIT 1)",
        )

    def quantified(self, outer: Scope, depth: int) -> str:
        rest, scope = self.correlated(outer, depth)
        grouped = f"{self.aggregate(scope)} {rest} GROUP BY {self.column(scope, 'abs')}"
        plain = f"{self.number(scope)} {rest}"
        query = f"(SELECT {self.pick(plain, plain, plain, grouped)})"
        left, negation = self.number(outer), self.pick("", "NOT ")
        return self.pick(
            f"{negation}EXISTS {query}",
            f"{left} {negation}IN {query}",
            f"{left} {self.pick(*COMPARISONS)} {self.pick('ANY', 'ALL')} {query}",
        )

    def aggregate(self, scope: Scope) -> str:
        function = self.pick("COUNT", "SUM", "MIN", "MAX", "AVG")
        distinct = self.pick("", "", "DISTINCT ")
        call = self.pick(
            *[f"{function}({distinct}{self.number(scope)})"] * 4, "COUNT(*)"
        )
        call += self.maybe(0.2, lambda: f" FILTER (WHERE {self.condition(scope)})")
        return f"FLOOR({call})::BIGINT" if call.startswith("AVG") else call

    def direction(self) -> str:
        return self.pick("", " DESC") + self.pick("", "", " NULLS FIRST", " NULLS LAST")

    def order(self, prefix: str, columns: int = 3) -> str:
        names = self.random.sample("abs", columns)
        return "ORDER BY " + ", ".join(prefix + n + self.direction() for n in names)

    def source(self, depth: int) -> tuple[str, Scope]:
        nested = depth > 0 and self.random.random() < 0.5
        relation = f"({self.query(depth - 1)})" if nested else self.pick(*self.sources)
        alias = self.name()
        return f"{relation} {alias}", [alias]

    def joined(self, depth: int) -> tuple[str, Scope]:
        sql, scope = self.source(depth)
        for _ in range(self.random.choice([0, 0, 1, 1, 2])):
            sql, scope = self.join(sql, scope, depth)
        return sql, scope

    def join(self, left: str, scope: Scope, depth: int) -> tuple[str, Scope]:
        kind = self.pick("INNER", "INNER", "LEFT", "LEFT", "RIGHT", "FULL", "CROSS", "")
        if not kind:
            rest, inner = self.correlated(scope, 0)
            body = self.pick(
                f"{self.items(inner)} {rest}",
                f"{self.items(inner)} {rest} {self.order('')} LIMIT 2",
                f"{self.totals(inner)} {rest}",
            )
            alias, kind = self.name(), self.pick("INNER", "LEFT")
            lateral = f"{kind} JOIN LATERAL (SELECT {body}) {alias} ON TRUE"
            return f"{left} {lateral}", [*scope, alias]
        right, added = self.source(depth)
        both = scope + added
        equal = f"{self.number(scope)} = {self.column(added)}"
        on = self.pick(
            equal,
            equal,
            f"{equal} AND {self.text(scope)} = {self.text(added)}",
            f"{equal} AND {self.condition(both)}",
            f"{self.column(scope)} IS NOT DISTINCT FROM {self.column(added)}",
            f"{self.column(scope)} < {self.column(added)}",
        )
        return f"{left} {kind} JOIN {right}" + f" ON {on}" * (kind != "CROSS"), both

    def items(self, scope: Scope, depth: int = 0) -> str:
        a, b = self.number(scope), self.number(scope, depth)
        return f"{a} AS a, {b} AS b, {self.text(scope)} AS s"

    def totals(self, scope: Scope) -> str:
        a, b = self.aggregate(scope), self.aggregate(scope)
        return f"{a} AS a, {b} AS b, {self.pick('MIN', 'MAX')}({self.text(scope)}) AS s"

    def select(self, depth: int) -> str:
        source, scope = self.joined(depth)
        rest = f"FROM {source}"
        rest += self.maybe(0.5, lambda: f" WHERE {self.condition(scope, depth)}")
        key, label = self.column(scope) + self.pick("", " % 2"), self.text(scope)
        keyed = f"SELECT {key} AS a, {self.aggregate(scope)} AS b"
        having = self.maybe(0.3, lambda: f" HAVING {self.aggregate(scope)} > 1")
        return self.pick(
            *[lambda: f"SELECT {self.items(scope, depth)} {rest}"] * 3,
            f"SELECT DISTINCT {self.items(scope)} {rest}",
            f"SELECT {self.totals(scope)} {rest}{having}",
            f"SELECT {self.totals(scope)} {rest} GROUP BY {key}{having}",
            f"{keyed}, {label} AS s {rest} GROUP BY {key}, {label}{having}",
            f"{keyed}, MAX({label}) AS s {rest} GROUP BY {key}{having}",
        )

    def frame(self) -> str:
        starts = ["UNBOUNDED PRECEDING", "2 PRECEDING", "CURRENT ROW"]
        ends = ["CURRENT ROW", "1 FOLLOWING", "UNBOUNDED FOLLOWING"]
        return self.pick(
            *[f"BETWEEN {self.pick(*starts)} AND {self.pick(*ends)}"] * 4,
            "BETWEEN 3 PRECEDING AND 1 PRECEDING",
            "BETWEEN 1 FOLLOWING AND 2 FOLLOWING",
        )

    def windowed(self, depth: int) -> str:
        source, scope = self.source(depth)
        prefix, value = f"{scope[0]}.", self.number(scope)
        total, partial = self.order(prefix), self.order(prefix, 1)
        by = self.maybe(0.7, lambda: f"PARTITION BY {self.column(scope, 'abs')} ")
        aggregate = f"{self.pick('COUNT', 'SUM', 'MIN', 'MAX')}({value})"
        edge = f"{self.pick('FIRST_VALUE', 'LAST_VALUE')}({value})"
        shift = f"{self.pick('LAG', 'LEAD')}({value}{self.pick('', ', 2', ', 1, 9')})"
        numeric = f"ORDER BY {self.column(scope)}{self.direction()}"
        call = self.pick(
            *[f"ROW_NUMBER() OVER ({by}{total})"] * 2,
            *[f"{self.pick('RANK', 'DENSE_RANK')}() OVER ({by}{partial})"] * 2,
            f"{self.pick('NTILE(3)', shift, shift)} OVER ({by}{total})",
            f"{aggregate} OVER ({by}{self.pick('', partial)})",
            f"{self.pick(aggregate, edge)} OVER ({by}{total} ROWS {self.frame()})",
            f"{aggregate} OVER ({by}{numeric} RANGE {self.frame()})",
        )
        query = f"SELECT {prefix}a AS a, {call} AS b, {prefix}s AS s FROM {source}"
        cut = self.pick("= 1", "<= 2", "< 4", "= 2")
        return self.pick(query, f"SELECT * FROM ({query}) {self.name()} WHERE b {cut}")

    def combined(self, depth: int) -> str:
        operator = self.pick("UNION", "INTERSECT", "EXCEPT") + self.pick("", " ALL")
        return f"({self.query(depth - 1)}) {operator} ({self.query(depth - 1)})"

    def limited(self, depth: int) -> str:
        cut = f"LIMIT {self.pick('1', '3', '5')}{self.pick('', '', ' OFFSET 2')}"
        return f"{self.select(depth)} {self.order('')} {cut}"

    def unnested(self, depth: int) -> str:
        (source, scope), alias = self.source(depth), self.name()
        items = f"UNNEST(ARRAY[{self.column(scope)}, {self.number(scope)}]) {alias} (n)"
        columns = f"{alias}.n AS a, {self.number(scope)} AS b, {self.text(scope)} AS s"
        return f"SELECT {columns} FROM {source}, {items}"

    def shared(self, depth: int) -> str:
        name, body = self.name(), self.query(depth - 1)
        before, self.sources = self.sources, [name, name, self.pick(*self.sources)]
        query = f"WITH {name} AS ({body}) {self.select(depth - 1)}"
        self.sources = before
        return query

    def recursive(self, depth: int) -> str:
        name, (base, start), (edges, to) = (
            self.name(),
            self.source(0),
            self.source(depth),
        )
        walk = f"FROM {name} JOIN {edges} ON {name}.a = {self.column(to)}"
        end = f"{self.column(to)}::BIGINT"
        step = self.pick(
            f"UNION SELECT {end}, {name}.b, {to[0]}.s {walk}",
            f"UNION ALL SELECT {end}, {name}.b + 1, {name}.s {walk} WHERE {name}.b < 2",
        )
        first = (
            f"SELECT {self.column(start)}::BIGINT, {start[0]}.b::BIGINT, s FROM {base}"
        )
        return (
            f"WITH RECURSIVE {name} (a, b, s) AS ({first} {step}) SELECT * FROM {name}"
        )

    def query(self, depth: int) -> str:
        forms = [self.select] * 5 + [self.windowed] * 2 + [self.limited]
        if depth > 0:
            forms += [self.combined] * 2 + [self.shared, self.recursive, self.unnested]
        return self.random.choice(forms)(depth)
