"""Random, well-typed Spark SQL over columns of known kinds."""

import random
import re
from collections.abc import Mapping, Sequence

# For each kind of value: its literals, and the forms that make one from values of other kinds.
# fmt: off
LITERALS = {
    "int": "0 ; 1 ; 2 ; -3 ; 7 ; 100 ; 10L ; 5S",
    "small": "0 ; 1 ; 2 ; 3 ; -1 ; -2 ; 12",
    "decimal": "0.5 ; 2.25 ; -1.005 ; 100.0 ; 0.001",
    "double": "0.5D ; -2.5D ; 1e3 ; 0.1D",
    "string": "'' ; 'a' ; ' b ' ; '10' ; 'é0' ; '-'",
    "bool": "true ; false",
    "date": "DATE '2020-02-29' ; DATE '1999-12-31'",
    "time": "TIMESTAMP '2021-03-14 09:59:59.5'",
}
FORMS = {
    "int": """<int> + <int> ; <int> - <int> ; <int> * <small> ; <int> div <int> ; <int> % <int>
        abs(<int>) ; pmod(<int>, 7) ; length(<string>) ; instr(<string>, <string>) ; year(<date>)
        month(<time>) ; dayofweek(<date>) ; hour(<time>) ; datediff(<date>, <date>) ; round(<int>, -1)
        floor(<double>) ; cast(<decimal> AS bigint) ; cast(<bool> AS int) ; try_cast(<string> AS int)
        xxhash64(<string>, <decimal>) % 9 ; size(split(<string>, '[0 ]'))""",
    "small": "int(<int> % 5)",
    "decimal": """<decimal> + <decimal> ; <decimal> - <int> ; <decimal> * <decimal> ; -<decimal>
        <decimal> / <decimal> ; <decimal> % 3 ; round(<decimal>, 1) ; bround(<decimal>) ; abs(<decimal>)
        ceil(<decimal>) ; try_cast(<double> AS decimal(12,3)) ; cast(<small> AS decimal(4,1))""",
    "double": """<double> + <decimal> ; <double> * <int> ; <int> / <int> ; <double> - <double>
        sqrt(<double>) ; pow(<double>, <small>) ; round(<double>, 2) ; sign(<decimal>) ; ln(<int>)""",
    "string": """concat(<string>, <string>) ; <string> || <int> ; upper(<string>) ; trim(<string>)
        substring(<string>, <small>, <small>) ; left(<string>, <small>) ; right(<string>, <small>)
        replace(<string>, <string>, <string>) ; lpad(<string>, <small>, <string>) ; reverse(<string>)
        concat_ws('/', <string>, <string>) ; string(<decimal>) ; string(<date>) ; string(<time>)
        regexp_replace(<string>, '(\\\\d)|^ ', '$1$1') ; regexp_extract(<string>, '[a-z]+|0$', 0) ; md5(<string>)
        sha2(<string>, 256) ; base64(<string>) ; string(unbase64(base64(<string>))) ; split(<string>, '-')[0]
        date_format(<time>, 'E d MMM yy h a') ; get_json_object(concat('{"k":[', <decimal>, ']}'), '$.k')""",
    "bool": """<int> < <int> ; <int> = <decimal> ; <decimal> >= <decimal> ; <double> > <int>
        <string> <= <string> ; <date> < <time> ; <int> <=> <int> ; <bool> AND <bool> ; <bool> OR <bool>
        NOT <bool> ; <string> IS NULL ; <int> IN (0, 1, 3, 10) ; <int> BETWEEN <small> AND <int>
        <string> LIKE '%0%' ; startswith(<string>, <string>) ; <string> RLIKE '^.?0'
        from_json(concat('{"k":', <bool>, '}'), 'k boolean').k""",
    "date": """date_add(<date>, <small>) ; add_months(<date>, <small>) ; last_day(<date>) ; date(<time>)
        trunc(<date>, 'month') ; <date> - INTERVAL 3 DAYS ; to_date(concat('3/', abs(<small>) + 1, '/20'), 'M/d/yy')""",
    "time": """timestamp_micros(<small>) ; to_timestamp(concat(abs(<small>), ':05'), 'H:mm')
        timestamp(<date>) ; date_trunc('hour', <time>) ; <time> + INTERVAL 90 MINUTES ; timestamp_millis(<small>)""",
}
CHOICES = """if(<bool>, <same>, <same>) ; coalesce(<same>, <same>) ; nullif(<same>, <same>)
    CASE WHEN <bool> THEN <same> WHEN <bool> THEN <same> END ; greatest(<same>, <same>)"""
# fmt: on


def split(cases: str) -> list[str]:
    """Cases are parted by lines, and by semicolons with spaces around them."""
    return [case.strip() for line in cases.strip().splitlines() for case in line.split(" ; ")]


def expression(
    rng: random.Random, columns: Mapping[str, Sequence[str]], kind: str, depth: int
) -> str:
    if depth == 0 or rng.random() < 0.15:
        own = columns.get(kind, [])
        return rng.choice(own if own and rng.random() < 0.75 else split(LITERALS[kind]))

    def operand(placeholder: re.Match[str]) -> str:
        wanted = kind if placeholder[1] == "same" else placeholder[1]
        return f"({expression(rng, columns, wanted, depth - 1)})"

    form = rng.choice(split(CHOICES if rng.random() < 0.2 else FORMS[kind]))
    return re.sub(r"<([a-z]+)>", operand, form)
