"""Seeded random histories for Spark to write, in which every kind of commit occurs."""

import random

TRACKED = "delta.enableRowTracking = true, delta.enableChangeDataFeed = true"
VECTORS = "delta.enableDeletionVectors = true"
TABLES = {
    "history_vectors": f"PARTITIONED BY (part) TBLPROPERTIES ({TRACKED}, {VECTORS})",
    "history_mapped": f"PARTITIONED BY (part) TBLPROPERTIES ({TRACKED}, delta.columnMapping.mode = 'name')",
    "history_ids": f"TBLPROPERTIES ({TRACKED}, {VECTORS}, delta.columnMapping.mode = 'id')",
}


def rows(start: int, count: int) -> str:
    return f"SELECT id, int(id % 5) AS n, string(id % 2) AS part FROM range({start}, {start + count}, 1, 1)"


def history(name: str, rng: random.Random) -> list[str]:
    """`@name@` stands for the table."""
    table = f"@{name}@"

    def some() -> str:
        return f"id % {rng.randint(3, 6)} = {rng.randint(0, 2)}"

    steps = [
        f"INSERT INTO {table} {rows(100, 8)}",
        f"UPDATE {table} SET n = n + 1 WHERE {some()}",
        f"UPDATE {table} SET part = '1' WHERE {some()}",
        f"DELETE FROM {table} WHERE {some()}",
        f"""MERGE INTO {table} t USING ({rows(rng.randint(10, 20), 20)}) s ON t.id = s.id
            WHEN MATCHED AND t.{some()} THEN DELETE WHEN MATCHED THEN UPDATE SET n = -s.n
            WHEN NOT MATCHED THEN INSERT *""",
        f"OPTIMIZE {table}",
    ]
    rng.shuffle(steps)
    steps.insert(rng.randint(4, 6), f"RESTORE {table} TO VERSION AS OF {rng.randint(2, 3)}")
    last = f"UPDATE {table} SET n = 9 WHERE {some()}"
    create = f"CREATE TABLE {table} (id bigint, n int, part string) USING delta {TABLES[name]}"
    return [create, f"INSERT INTO {table} {rows(0, 24)}", *steps, last]


def statements() -> str:
    rng = random.Random(1)
    return ";".join(statement for name in TABLES for statement in history(name, rng))
