"""The rows and the expressions on which Weir is compared with Spark."""

import itertools
import random
import re

from generated_sql import FORMS, expression, split

# Each column's type, and its value in each row as text to cast.
# fmt: off
COLUMNS: dict[str, tuple[str, list[str | None]]] = {
    "y": ("tinyint", ["0", "1", "-128", "127", None, "7", "-3", "100"]),
    "h": ("smallint", ["0", "2", "-32768", "32767", "5", None, "300", "-1"]),
    "i": ("int", ["0", "3", "-2147483648", "2147483647", "16777217", "10", None, "-1"]),
    "l": ("bigint", ["0", "-4", "-9223372036854775808", "9223372036854775807",
                     "9007199254740993", "10", "3", None]),
    "f": ("float", ["-0.0", "0.1", "NaN", "3.4028235E38", "16777216", None, "-2.5", "1.0E-4"]),
    "d": ("double", ["0.0", "0.1", "-Infinity", "NaN", "9007199254740992", "1234567.5", None,
                     "-0.0"]),
    "m": ("decimal(9,2)", ["0", "0.10", "-9999999.99", "9999999.99", None, "10", "2.55", "-0.05"]),
    "w": ("decimal(38,10)", ["0", "0.1", "-" + "9" * 28, "9" * 28 + ".9999999999", "1e-10", "10",
                             "123456789012345678.5", None]),
    "s": ("string", ["", "10", " 3 ", "1.5", "abc", None, "2020-01-02", "é_%\\ßX"]),
    "x": ("binary", ["", "10", "abc", None, "é", "a", "b", "zz"]),
    "b": ("boolean", ["true", "false", None, "true", "false", "true", None, "false"]),
    "t": ("date", ["1970-01-01", "2020-01-02", "0001-01-01", "9999-12-31", None, "1582-10-10",
                   "2021-03-14", "1969-12-31"]),
    "z": ("timestamp", ["1970-01-01", "2020-01-02 00:00:00", "0001-01-01", "9999-07-31 23:59:59.999999",
                        "2021-11-07 09:30:00.12", None, "2021-03-14 10:00:00",
                        "1969-12-31 23:59:59.5"]),
    "n": ("timestamp_ntz", ["1970-01-01", "2020-01-02 00:00:00.000001", "0001-01-01", "9999-12-31",
                            "2021-11-07 01:30:00", "1800-01-01", "2021-03-14 02:30:00", None]),
}
NESTED = {
    "r": "if(id = 2, NULL, named_struct('a', i, 'in ner', named_struct('B', s)))",
    "a": "if(id = 3, NULL, slice(array(i, NULL, 5), 1, id % 4))",
    "p": "if(id = 4, NULL, map('k', l, 'other', 1L))",
}
LITERALS = [
    "NULL", "0", "10", "-1", "3Y", "300S", "10L", "2147483648", "9223372036854775808", "0.1",
    "2.550", "0.1F", "0.1D", "1e7", "1.5BD", "'10'", "'0.1'", "'abc'", "'2020-01-02'", "true",
    "X'3130'", "DATE '2020-01-02'", "TIMESTAMP '2020-01-02 00:00:00'",
    "TIMESTAMP_NTZ '2021-03-14 02:30:00'", "double('NaN')", "-0.0D",
]
TYPES = [
    "boolean", "tinyint", "smallint", "int", "bigint", "float", "double", "decimal(5,1)",
    "decimal(38,18)", "string", "binary", "date", "timestamp", "timestamp_ntz",
]
TEXTS = {
    "int": ["+5", "- 5", "1e3", "1.0", "\\t7\\n", "2147483648", "", "0x10", "007", "１"],
    "double": ["1e400", "1.5f", "1.D", ".5", "inf", "-Infinity", "nan", "1,5", "1e", "4.9e-324",
               "1e21", "0.001", "9999999.9", "d"],
    "decimal(5,2)": ["1.005", "-1.005", "999.995", "1e2", "1e-9", "1e99", ".5", "5.", ".", "+0.00",
                     "0" * 50 + "1", "0." + "3" * 50, "NaN", "0.005"],
    "boolean": ["T", " yes ", "No", "0", "on", ""],
    "date": ["2020", "2020-2", "2020-2-3", "2020-02-30", "2020-02-03T", "2020-02-03 junk", "20200203",
             "-0044-03-15", "+12345-01-01", "020-01-01", "2020-02-03x", "2020/02/03", "2020-02 1"],
    "timestamp": ["2020", "2020-1-2 3", "2020-1-2 3:4", "2020-01-02T03:04:05Z", "2020-01-02 24:00:00",
                  "2020-01-02 03:04:05.1234567", "2020-01-02 03:04:05 +1:30", "2020-01-02 03:04:05.",
                  "2020-01-02 03:04:05-0800", "2020-07-02 03:04:05 Europe/Paris", "2020-01-02T03:04Z",
                  "2020-01-02 03:04:05 PST", "2020-01-02 03:04:05UTC+3", "2020-01-02 03:04:05 Mars",
                  "2020-01-02 03:04:60", "2020-01-02T", "294247-01-10 04:00:54", "2500-07-01 12:00:00",
                  "2021-03-14 02:30:00", "2021-11-07 01:30:00", "1800-01-01 00:00:00"],
    "timestamp_ntz": ["2020-01-02 03:04:05+09:00", "2020-01-02"],
}
WRITTEN = r"""
i IN (0, 3, NULL) ; i NOT IN (0, 3, NULL) ; i NOT IN (0, 3) ; d IN (0, double('NaN')) ; f IN (0.1)
i IN (l, y) ; s IN ('10', 'abc') ; i IN ('3', 10) ; m IN (0.1, 10) ; t IN ('2020-01-02') ; NULL IN (1)
i IN (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, -1) ; NULL IN (NULL) ; b IN (true)
d NOT IN (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 0, double('NaN'))
i BETWEEN 0 AND 10 ; i NOT BETWEEN y AND l ; d BETWEEN 0 AND double('NaN') ; s BETWEEN '1' AND 'b'
i BETWEEN 0 AND 10 AND b ; t BETWEEN '1970-01-01' AND z ; i BETWEEN NULL AND 3
b AND i > 0 ; b OR i > 0 ; NOT b ; !b ; NOT i = 3 ; NOT b AND i > 0 OR l < 0 ; b AND NULL ; b OR NULL
b AND 'true' ; b AND i ; NOT i ; i == 3 ; i != 3 ; i = 3 IS NULL ; b IS TRUE ; b IS NOT FALSE
b IS UNKNOWN ; i IS DISTINCT FROM 3 AND b ; i IS NOT DISTINCT FROM NULL ; NULL = NULL ; NULL <=> NULL
i <> 0 AND 10 div i > 1 ; i = 0 OR 10 % i = 1 ; coalesce(y, 1 div (i - 3)) ; y + 1 div (i - 16777217)
1 + 2 * i % 7 - 3 ; 100 div 7 div 2 ; 2 * 7 div 4 ; 10 - 7 div 2 ; -y ; -l ; -m ; -d ; -s ; +i ; - -3
-2147483648 - 1 ; -9223372036854775808 ; 128Y ; 1e999 ; 1E2BD ; 00.10 ; .5 ; 5. ; 1l + 1s ; l div -1
t + 1 ; 1 + t ; t - y ; t + l ; l % -1 ; m / 3 ; w / m ; w * w ; m div 0.3 ; w % 7 ; 1 / 3 ; m * 1.5D
s LIKE 'a%' ; s LIKE '%c' ; s LIKE '%0%' ; s LIKE '_' ; s LIKE '__' ; s LIKE '' ; s LIKE '%' ; s LIKE s
s LIKE '_\_\%%' ; s LIKE '%\\\\%' ; s LIKE '%_X' ; s LIKE '2%0%-_2' ; s NOT LIKE '1%' ; s LIKE NULL
s LIKE '_!_%' ESCAPE '!' ; s LIKE '%\\' ; s LIKE '%\\a' ; s ILIKE 'A_C' ; s ILIKE 'É%' ; i LIKE '1%'
s LIKE '%_%_%_%' ; s LIKE 'abc%c' ; s LIKE '%__' ; s LIKE 'é%'
'it\'s' ; 'it''s' ; "say ""hi"" it''s" ; 'a' 'b' ; 'é\n\101\q\%' ; r'\n' ; '\uD83D\uDE00' ; X'141'
r.a ; R.A > 0 ; r.`in ner`.b ; r IS NULL ; r.a IS NULL ; r['a'] ; r.nope ; i.x ; nope ; `i` ; a IS NULL
a[0] ; a[1] ; a[y] ; p['k'] ; p.other ; p['none'] ; r.`in ner` IS NOT NULL
isnan(d) ; isnan(f) ; isnull(s) ; isnotnull(i) ; lower(s) ; upper(s) ; coalesce(i, l) ; coalesce(m, i, 0)
coalesce(NULL, s) ; coalesce(t, z) ; coalesce(b, i) ; int(m) ; date(z) ; decimal(d) ; string(t) ; i::string
DATE '2020-13-01' ; TIMESTAMP 'x' ; i > ; (i ; i 3 ; cast(i AS long) ; cast(d AS real) ; int(i, l)
"""
FUNCTIONS = r"""
CASE WHEN i > 0 THEN 'p' WHEN i < 0 THEN s END ; CASE i WHEN 0 THEN m WHEN 3 THEN 1 ELSE l END ; if(b, i, d)
CASE WHEN i = 0 THEN 0 ELSE 10 div i END ; CASE WHEN id > 9 THEN 1 div 0 ELSE 1 END ; if(i, 1, 2) ; if(NULL, 1, 2)
if(b, r, NULL).a ; if(b, t, z) ; if(b, i, s) ; if(b, b, i) ; coalesce(id, 1 div 0) ; nullif(i, 3) ; nullif(m, 10)
nullif(s, '') ; nullif(y, l) ; nvl(i, m) ; ifnull(s, 'x') ; nvl2(i, s, 'none') ; nanvl(d, f) ; nanvl(f, 1F)
greatest(i, l, NULL) ; least(d, f) ; greatest(d, 0D) ; least(s, 'a') ; greatest(t, z) ; least(m, 1) ; greatest(i)
array(i, l)[1] ; array(s, NULL)[0] ; size(array()) ; size(a) ; size(p) ; cardinality(a) ; map('a', i, 'b', m).b
named_struct('k', i, 'v', s).v ; struct(i, s AS t).t ; struct(i + 1, r.a).col1 ; struct(r.a).a ; map(s, 1)['10']
if(b, a, array(l))[0] ; coalesce(r, named_struct('a', 1L, 'in ner', named_struct('B', 'z'))).a ; map(1)
concat(s, i, m) ; concat() ; concat(x, x) ; concat(s, x) ; s || '-' || t ; 1 + 2 || 3 ; concat_ws('-', s, i, NULL)
concat_ws(s, 'a', 'b') ; concat_ws(NULL, s) ; s || 'a' = '10a' ; 'a' || 2 * 3 ; concat(NULL, s)
substring(s, 2) ; substring(s, 0, 2) ; substr(s, -2, 1) ; substring(s, -9, 8) ; substring(s, y, h) ; substring(s, i, i)
substring(s FROM 2 FOR 2) ; substring(x, -2, 2) ; substring(l, 2, 3) ; substring(s, 2, -1) ; substring(s, 1.9)
left(s, 2) ; left(s, y) ; right(s, 2) ; right(s, y) ; right(s, 0) ; length(s) ; length(x) ; char_length(m) ; len(s)
octet_length(s) ; lcase(s) ; ucase(s) ; initcap(s || ' aB  éa') ; ascii(s) ; reverse(s) ; repeat(s, y % 4)
trim(s) ; ltrim(s) ; rtrim(s) ; trim('\t a ') ; btrim(s, '1é2') ; trim(BOTH '20' FROM s) ; trim(LEADING 'a' FROM s)
trim(TRAILING FROM s) ; ltrim('1a', s) ; rtrim('0X', s) ; trim('1', s) ; trim(s FROM '10') ; trim(i)
lpad(s, 5, 'é-') ; rpad(s, 5) ; lpad(s, y % 9, s) ; rpad(s, 4, '') ; lpad(i, 4, 0) ; replace(s, '0') ; replace(s, '', 'x')
replace(s, '0', '00') ; replace('aaa', 'aa', s) ; translate(s, '0é0a', 'xyz') ; instr(s, '0') ; instr(s, '') ; instr(s, 'X')
locate('0', s) ; locate('0', s, 3) ; locate('', s, y) ; locate('0', s, y) ; position('0' IN s) ; position('0', s, 3)
contains(s, '0') ; startswith(s, '') ; endswith(s, 'X') ; split_part(s, '-', 2) ; split_part(s, '0', -1)
split_part(s, '', 1) ; split_part(s, '-', y) ; substring_index(s, '0', 2) ; substring_index(s, '0', -1)
substring_index(s, '-', y) ; substring_index('aaaa', 'aa', 2) ; substring_index(s, '', 1) ; length(s, s)
-w ; -(w / 7) ; abs(0 - w / 3) ; -(id * 10000 + 10000000000000000000000000000000005000)
abs(y) ; abs(l) ; abs(m) ; abs(d) ; abs(s) ; sign(m) ; signum(d) ; sqrt(d) ; sqrt(i) ; exp(m) ; ln(d) ; log(m) ; log2(l)
log(2, i) ; log(m, 8) ; pow(d, 2) ; power(m, 0.3) ; pow(1, d) ; pow(-1, d) ; mod(i, 7) ; pmod(i, 7) ; pmod(l, -7) ; pmod(i, y)
pmod(m, 0.7) ; pmod(d, 3) ; pmod(y, 100Y) ; pmod(m, i) ; pmod(w, 7) ; pmod(-1, i) ; negative(i) ; positive(i)
round(m) ; round(m, 1) ; round(m, 5) ; round(m, -1) ; round(m, -9) ; round(w, 9) ; round(w, -28) ; round(w) ; round(w, -40)
round(y, -1) ; round(h, -2) ; round(i, -1) ; round(l, -1) ; round(l, -19) ; round(i, 2) ; round(d) ; round(d, -2) ; round(f, 3)
round(f) ; round(2.675D, 2) ; round(-0.4D) ; round(1e300, -299) ; round(d, 400) ; round(s, 1) ; round(m, NULL) ; round(m, i)
bround(m, 1) ; bround(2.5) ; bround(d) ; bround(f) ; bround(25, -1) ; bround(0.125D, 2) ; round(0.5) ; round(9.99, 1)
floor(m) ; ceil(m) ; ceiling(w) ; floor(d) ; ceil(f) ; floor(i) ; ceil(l) ; floor(s) ; ceil(decimal(y)) ; floor(-0.5)
year(t) ; month(t) ; day(t) ; dayofmonth(z) ; quarter(n) ; dayofweek(t) ; weekday(t) ; dayofyear(t) ; weekofyear(t) ; year(s)
hour(z) ; minute(n) ; second(z) ; hour(t) ; hour(s) ; year(i) ; extract(YEAR FROM z) ; extract(DOW FROM t) ; extract(HOUR FROM n)
extract(WEEK FROM z) ; extract(DOY FROM t) ; date_add(t, y) ; date_sub(t, 1) ; date_add(z, 1) ; date_add(t, l) ; date_add(s, 1)
dateadd(t, 1) ; date_add(t, '1') ; datediff(t, z) ; date_diff(t, '2020-01-01') ; add_months(t, y) ; add_months('2020-01-31', id)
last_day(t) ; last_day(z) ; trunc(t, 'YEAR') ; trunc(t, 'mm') ; trunc(z, 'week') ; trunc(t, 'quarter') ; trunc(t, 'day')
date_trunc('year', z) ; date_trunc('DAY', z) ; date_trunc('hour', z) ; date_trunc('minute', n) ; date_trunc('week', t)
date_trunc('second', z) ; date_trunc('millisecond', n) ; date_trunc('nope', z) ; make_date(2020, id, 30) ; make_date(h, 2, 29)
to_date(s) ; to_date(z) ; to_timestamp(s) ; to_timestamp(t) ; to_timestamp(n) ; unix_timestamp(z) ; unix_timestamp(t)
date_format(z, 'yyyy-MM-dd HH:mm:ss.SSS') ; date_format(t, 'yyyyMM') ; date_format(n, "d/M/yy 'at' H") ; date_format(z, 'yyyy-MM-dd-HH')
t + INTERVAL 1 DAY ; t - INTERVAL 1 MONTH ; INTERVAL 2 YEARS + t ; t + INTERVAL 1 HOUR ; t + INTERVAL '2' DAY ; t + INTERVAL 1 WEEK
z + INTERVAL 1 DAY ; z - INTERVAL 25 HOURS ; z + INTERVAL 1 MONTH ; n + INTERVAL 1 DAY ; n - INTERVAL -90 SECONDS ; z - INTERVAL 1 DAY
z + INTERVAL '3 days' ; z + INTERVAL 30 MINUTE ; z - INTERVAL 1 HOUR ; i + INTERVAL 1 DAY ; z - INTERVAL 1 DAY < z AND b
string(r) ; string(a) ; string(p) ; string(array(z, NULL)) ; cast(r AS int)
current_date() > '2025-01-01' ; current_timestamp = now() ; current_date = date(current_timestamp())
md5(s) ; md5(x) ; md5(i) ; sha2(s, 256) ; sha2(x, 0) ; sha2(s, 224) ; sha2(s, 384) ; sha2(s, 512) ; sha2(s, y) ; base64(x)
base64(repeat(s, 30)) ; unbase64(base64(x)) ; length(unbase64('QU JD\nRA==')) ; unbase64('QUI') ; unbase64('QQ===') ; unbase64('')
xxhash64(y, h, i, l) ; xxhash64(f, d) ; xxhash64(m, w) ; xxhash64(repeat(s, 9), x) ; xxhash64(b, t, z, n) ; xxhash64(r, a) ; xxhash64(p)
xxhash64(NULL) ; timestamp_millis(i) ; timestamp_millis(l) ; timestamp_micros(h) ; timestamp_micros(m) ; try_to_timestamp(s)
date_format(z, 'EEE, d MMM y h:mm a') ; date_format(t, 'EEEE MMMM D DDD Q QQ') ; date_format(z, 'hh SSSSSSSSS X XX XXX Z')
to_date(t, 'yyyy') ; to_timestamp(z, 'yy') ; try_to_timestamp(s, 'yyyy-MM-dd') ; to_date(s, 'yyyy-MM-dd') ; to_date(s, NULL)
unix_timestamp('1969-12-31 23:59', 'yyyy-MM-dd HH:mm') ; s RLIKE '^\\d+$' ; s NOT RLIKE 'b' ; s REGEXP '[.]' ; rlike(i, '7$')
regexp_like(s, '') ; regexp_extract(s, '(\\d)(x)?', 2) ; regexp_extract(s, '\\d+', 0) ; regexp_replace(s, '(\\d)', '<$1$10\\$>')
regexp_replace(s, '0', NULL) ; split(s, '-')[0] ; split(s, '0', y) ; split(s, '') ; split(s, '-', 2) ; get_json_object(s, '$')
get_json_object(s, NULL) ; from_json(s, 'a int') ; from_json(s, 'array<int>')
"""
# Each text is tried with each pattern, path or schema of its kind.
REGEXES = r"""
b* ; \s+$ ; ^a|c$ ; $ ; ^ ; . ; (?s). ; (?i)[a-cé]+ ; (?i)k ; \w+ ; \W ; [^\d\s] ; [\D] ; []a] ; [a-] ; [\w-.]+ ; a{2,}? ; \p{Alpha}+
(a|ab)(c|bcd)? ; (?:(a)|(b))+ ; a.*?c ; \x41|\u00e9 ; \.|\\ ; a} ; (a*)?b ; \r?$ ; [+-]\z ; \P{Punct}{2}
"""
REGEX_TEXTS = ["abcd aab", "ABC É é K \u212a", "a \\n", "c\\r\\n", "a.b-]}\\\\ ١2+", "", "x\u2028"]
JSON_TEXTS = r"""
{"a":1,"b":{"c":[1,2.50,{"d":"x"}],"e f":null}} ; {'a':'it\'s',"b":{"c":[null]}} ; {"a":null,"a":2,"a":"x"} ; {"a":1,}
{"a":1e3} junk ; {"a":-0,"b":{"c":[true,"y"]}} ; [1,2,null] ; [{"a":1},{"a":"x"}] ; [1,"x"] ; "text" ; null ; 12 ; {"a":01}
{"a":"q\"\\\/\n\u00e9\uD83D\uDE00\u0001","b":{"c":["\n\u00e9\uD83D\uDE00\u0001"]}} ; {"a":NaN} ; {"a":"NaN"} ; {"a":1.5,"b":3}
{"a":200,"b":{"c":[3]}} ; {"a":123456789012345678901234567890} ; {"a":"1,234.567"} ; {"a":true,"A":2} ; {"a":"7"} ; {"a":1 ; {}
{"a":[1.0,{"k":1E400}],"b":{"c":[1]}} ; { "a" : { "k" : [ 1 , 2 ] } } ; {"a":""} ; [] ; {"b":{"c":[1,"x",3],"e f":5},"a":4}
"""
JSON_PATHS = "$ ; $.a ; $.b.c ; $.b.c[0] ; $.b.c[2].d ; $.b['e f'] ; $[1] ; $['a']"
JSON_SCHEMAS = """a int, b struct<c:array<int>,`e f`:int> ; a string ; a double ; a tinyint ; a decimal(8,2) ; a boolean
array<int> ; array<struct<a:bigint>> ; map<string,string> ; map<string,int>"""
TIME_TEXTS = {
    "yyyy-MM-dd": ["2020-02-29", "2021-02-29", "2020-2-3", "2020-02-03 ", "20200-02-03", "0000-01-01",
                   "+12345-01-01", "+2020-01-01", "-2020-01-01", "-202-01-01", "-0000-01-01"],
    "yyyyMMdd": ["20200203", "2020023", "+120200203", "-20200203"],
    "d/M/yy": ["3/2/99", "03/002/20", "3/2/2020"],
    "Mddyyyy": ["2032020", "12032020"],
    "dd MMM yyyy": ["03 feb 2020", "03 February 2020"],
    "MMMM d, y": ["February 3, 2020", "May 3, 7", "Feb 3, 2020", "May 3, 12345", "May 3, -7", "May 3, +7"],
    "yyyy-MM-dd'T'HH:mm:ss.SSSXXX": ["2020-02-03T04:05:06.7+01:30", "2020-02-03t04:05:06.789Z",
                                     "2020-02-03T04:05:06Z", "2020-02-03T04:05:06.7891Z",
                                     "2020-02-03T24:00:00.0Z", "2020-02-03T04:05:06.7+19:00"],
    "yyyy-MM-dd HH:mm:ss.SSSSSSSSS": ["2021-03-14 02:30:00.123456789", "2021-11-07 01:30:60.0"],
    "HH:mm X": ["04:05 -08", "04:05 +0130"],
    "HHmm Z": ["0405 +0000", "0405 -0130", "0405 Z"],
    "h:mm a": ["12:05 am", "12:05 PM", "1:05 PM", "13:05 PM", "0:05 AM"],
    "yyyy hh": ["2020 12", "2020 03"],
}
# fmt: on
KINDS = {
    "int": ["y", "h", "i", "l", "id"],
    "decimal": ["m", "w"],
    "double": ["d"],
    "string": ["s"],
    "bool": ["b"],
    "date": ["t"],
    "time": ["z"],
}
GENERATED = 250
ROWS = 8
OPERATORS = ["=", "<>", "<", "<=", ">", ">=", "<=>", "+", "-", "*", "/", "div", "%"]
OTHER_ZONE = "America/Los_Angeles"


def row_sql(row: int) -> str:
    """A query whose one row is this row of the table."""
    values = [f"{row} AS id"]
    for name, (sql_type, texts) in COLUMNS.items():
        text = texts[row]
        literal = "NULL" if text is None else "'{}'".format(text.replace("\\", "\\\\"))
        values.append(f"cast({literal} AS {sql_type}) AS {name}")
    nested = ", ".join(f"{sql} AS {name}" for name, sql in NESTED.items())
    return f"SELECT *, {nested} FROM (SELECT {', '.join(values)})"


def binary_cases(rng: random.Random) -> list[str]:
    """Every pair of columns, and every column with every literal, under random operators."""
    cases = []
    temporal = ("t", "z", "n", "DATE", "TIMESTAMP")
    for left, right in itertools.product(COLUMNS, [*COLUMNS, *LITERALS]):
        operands = rng.sample([left, right], 2)
        operators = [rng.choice(OPERATORS[:7])]
        # Subtracting times gives an interval, and Weir has none.
        if not any(operand.startswith(temporal) for operand in operands):
            operators += rng.sample(OPERATORS[7:], 2)
        cases += [f"{operands[0]} {operator} {operands[1]}" for operator in operators]
    return cases


def quoted(text: str) -> str:
    return "'{}'".format(text.replace("\\", "\\\\").replace("'", "\\'"))


def pattern_cases() -> list[str]:
    """Regular expressions and JSON. Each text is the value of one row, eight to a case."""

    def by_row(literals: list[str]) -> list[str]:
        eights = [literals[start : start + ROWS] for start in range(0, len(literals), ROWS)]
        return [f"array({', '.join(own)})[id % {len(own)}]" for own in eights]

    cases = []
    texts = by_row([f"'{text}'" for text in REGEX_TEXTS])
    for text, regex in itertools.product(texts, map(quoted, split(REGEXES))):
        cases += [f"regexp_replace({text}, {regex}, '<$0>')", f"split({text}, {regex})"]
        cases += [f"regexp_extract({text}, {regex})"] if regex.startswith("'(a") else []
    for text in by_row([*map(quoted, split(JSON_TEXTS)), "' '", '\'{"a":"\\t"}\'']):
        cases += [f"get_json_object({text}, {quoted(path)})" for path in split(JSON_PATHS)]
        cases += [f"from_json({text}, '{schema}')" for schema in split(JSON_SCHEMAS)]
    return cases


def cases() -> list[tuple[str, str]]:
    """Each expression, with the session's time zone."""
    casts = [f"cast({name} AS {target})" for name in COLUMNS for target in TYPES]
    # Spark turns these columns' extremes into meaningless times, which Weir refuses.
    casts = [case for case in casts if case not in ("cast(l AS timestamp)", "cast(w AS timestamp)")]
    casts += [f"try_cast({name} AS {target})" for name in "dsw" for target in TYPES[1:9]]
    casts += [f"cast('{text}' AS {target})" for target, texts in TEXTS.items() for text in texts]
    rng = random.Random(2)
    generated = [expression(rng, KINDS, rng.choice(list(FORMS)), 3) for _ in range(GENERATED)]
    written = split(WRITTEN) + split(FUNCTIONS)
    times = [
        f"to_timestamp('{text}' || substr(s, 99), {quoted(pattern)})"
        for pattern, texts in TIME_TEXTS.items()
        for text in texts
    ]
    in_utc = [*written, *LITERALS, *casts, *binary_cases(random.Random(1)), *generated]
    in_utc += [*times, *pattern_cases()]
    zoned = [case for case in casts if "timestamp" in case or case.startswith(("cast(z", "cast(n"))]
    zoned += ["z = n", "t < z", "z > '2021-03-14 02:30:00'", "date(z) = '1969-12-31'"]
    zoned += [case for case in split(FUNCTIONS) if re.search(r"\b[zn]\b|HOUR|timestamp", case)]
    zoned += [case for case in times if "HH" in case]
    return [(case, "UTC") for case in in_utc] + [(case, OTHER_ZONE) for case in zoned]
