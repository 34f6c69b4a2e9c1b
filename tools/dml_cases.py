"""The tables and the statements on which Weir's UPDATE and DELETE are compared with Spark's."""

from typing import Any

from generated_sql import split

# `@name@` stands for a table.
TABLES = """
    CREATE TABLE @shapes@ (id int, n int, m decimal(5,2), text string, c char(3), v varchar(4),
      at timestamp, day date, flag boolean, s struct<a: int, b: string>, t struct<B: string, a: bigint>,
      firm struct<k: int NOT NULL, w: varchar(2)>, items array<struct<x: int, y: string>>,
      numbers array<smallint>, tags map<string, int>, codes array<varchar(2)>) USING delta;
    INSERT INTO @shapes@ SELECT /*+ COALESCE(1) */ id, id * 1000, id * 1.5, concat(id, ''), 'ab', 'ab',
      timestamp'1500-01-01' + make_dt_interval(id * 90000), date'2020-01-31' + int(id), id % 2 = 0,
      if(id = 1, NULL, named_struct('a', id, 'b', 'b')), if(id = 2, NULL, named_struct('B', 't', 'a', id)),
      named_struct('k', id, 'w', 'w'), array(named_struct('x', id, 'y', 'y'), NULL), array(id), map('k', id),
      array('a') FROM range(4);
    CREATE TABLE @by_type@ (id int, b boolean, i int, m decimal(12,9), d double, day date, at timestamp,
      ntz timestamp_ntz, s string, c char(3), x binary) USING delta PARTITIONED BY (b, i, m, d, day, at, ntz, s, c, x)
      TBLPROPERTIES (delta.enableChangeDataFeed = true);
    INSERT INTO @by_type@ SELECT /*+ COALESCE(1) */ id, true, 1, 1.5, 1.5, '2020-01-01', '2020-01-01',
      '2020-01-01', 's', 'c', X'61' FROM range(3)"""

# A table, then its statements: assignments joined by ` , `, then any condition. Delta skips files
# by a CHAR column without padding the literal, and so loses rows; `OR id % 9 = 8` keeps it from that.
STATEMENTS = {
    "shapes": """
        n = '12' ; n = text || 'x' ; n = 1.9 ; n = true ; n = day ; text = at ; flag = n ; flag = 'yes'
        day = at , at = day ; m = n ; m = 1.005 ; n = 1 div 0 WHERE id > 9 ; n = 1 div 0 ; at = n
        n = 3000000000 ; n = '3000000000' ; m = double('NaN') ; text = s ; text = items ; text = tags ; n = DEFAULT
        c = 'x' WHERE id = 1 ; c = 'abcd' ; c = 'abc  ' ; v = 'abcd  ' ; v = 'éééé' ; v = 'abcde' ; text = c || '|'
        n = 0 WHERE c = 'ab' OR id % 9 = 8 ; codes = array('abc') ; codes = array('ab ', NULL) ; firm.w = 'abc' ; firm.w = 'a  '
        s = t ; t = s ; s = named_struct('b', 'x', 'a', 1.5) ; s = named_struct('a', 1) ; s = struct(1, 'x')
        s = struct(n AS a, text AS b) ; s = named_struct('a', 1, 'b', 2, 'c', 3) ; s = if(id = 0, NULL, s)
        S.A = t.a , t.b = s.b WHERE id < 3 ; s.nope = 1 ; n.x = 1 ; items.x = 1 ; tags.k = 1 ; s.a = 1 , S.a = 2
        firm = NULL ; firm.k = NULL WHERE id = 2 ; firm = named_struct('k', NULL, 'w', 'a') ; s = 1
        items = array(named_struct('y', 1, 'x', '2')) ; items = array() ; items = array(s) ; items = NULL
        numbers = array(n, 1.5) ; numbers = array(n * 100) ; tags = map(id, text, 'z', NULL) ; tags = map()
        tags = map('a', 1, 'a', 2) ; tags = map(s.b, 1) ; id = id WHERE id IN (SELECT 1) ; n = 1 WHERE n
        DELETE WHERE at < '1800-01-01' ; DELETE WHERE true ; DELETE WHERE NULL ; DELETE WHERE 1 div id = 1""",
    "by_type": """
        b = id = 1 , i = -id , m = id * 0.000000001 , d = pow(1e10, id) , day = '0001-01-01'
        at = '2020-01-01 01:02:03.000456' , ntz = '0001-01-01 01:02:03.5' , x = X'C3A9' WHERE id = 1
        s = '../x' , c = 'é' WHERE id > 0 ; s = '__HIVE_DEFAULT_PARTITION__' WHERE id = 0 ; s = ' ' , d = double('NaN')
        b = NULL , i = NULL , m = NULL , d = -0.0D , day = NULL , at = NULL , ntz = NULL , c = NULL , x = NULL
        at = '0001-01-01' , day = '9999-12-31' ; id = id + 1 WHERE c = 'c' OR id % 9 = 8 ; DELETE WHERE i = 1 ; DELETE WHERE id = 1""",
    "derived": """
        at = at + INTERVAL 1 DAY WHERE id = 1 ; day = '2020-01-01' ; day = date(at) ; id = -id WHERE id > 1
        at = NULL WHERE id = 2 ; twice = NULL ; id = 50 WHERE id = 0 ; DELETE WHERE day = '2020-01-02'""",
}


def cases() -> list[dict[str, Any]]:
    """In the form of the shared oracle's `dml.jsonl`, without the results."""
    found = []
    for table, statements in STATEMENTS.items():
        for number, statement in enumerate(split(statements)):
            change, _, condition = statement.partition(" WHERE ")
            case: dict[str, Any] = {"name": f"{table}-{number}", "table": table, "op": "delete"}
            if change != "DELETE":
                case |= {"op": "update", "set": change.split(" , ")}
            found.append(case | ({"where": condition} if condition else {}))
    return found


def statement_sql(case: dict[str, Any], table: str) -> str:
    condition = f" WHERE {case['where']}" if "where" in case else ""
    if case["op"] == "delete":
        return f"DELETE FROM {table}{condition}"
    return f"UPDATE {table} SET {', '.join(case['set'])}{condition}"
