"""Faults on executors in processes of their own. `test_deployments.py` runs this, with a folder."""

import os
import shlex
import sys
import threading
from pathlib import Path

from live import PROJECT, jar_for, weir
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException

# isort: split
from spark_session import QUICK, start_spark

folder = Path(sys.argv[1])
target, name = folder / "t", f"delta.`{folder / 't'}`"
# As a setting, it would take the place of Delta's jars on the executors.
os.environ["PYSPARK_SUBMIT_ARGS"] = shlex.join(["--jars", str(jar_for("4.1")), "pyspark-shell"])
settings = {
    "spark.master": "local-cluster[2,1,1024]",
    "spark.hadoop.fs.file.impl": "weir.spark.FaultyFileSystem",
    "spark.driver.extraClassPath": str(PROJECT / "spark/target/4.1/test-classes"),
    "spark.executor.extraClassPath": str(PROJECT / "spark/target/4.1/test-classes"),
    "spark.weir.task.memory": "1k",
}
spark = start_spark(2, QUICK | settings, ["weir.spark.WeirExtension"])
OPTIONS = {"scd": 2, "keys": "id", "sequenceBy": "seq"}


def count(condition):
    return int(weir("count", target, "--where", condition).stdout)


def stream(seq):
    """Each file of the landing folder is a batch."""
    lines = (f'{{"id": {key}, "seq": {seq}, "n": 0}}\n' for key in range(1000))
    (folder / "landing").mkdir(exist_ok=True)
    (folder / "landing" / f"{seq}.json").write_text("".join(lines))
    events = spark.readStream.schema("id long, seq long, n long").json(str(folder / "landing"))
    writer = events.writeStream.format("weir-autocdc").options(
        **OPTIONS, checkpointLocation=str(folder / "offsets")
    )
    writer.trigger(availableNow=True).start(str(target)).awaitTermination()


stream(1)
# The query stops before it records that batch, so a restart runs it again.
for record in (folder / "offsets" / "commits").glob("*0*"):
    record.unlink()
(target / "die").touch()
stream(3)
assert not (target / "die").exists() and len(list(target.glob("_delta_log/*.json"))) == 2

# The command line takes a turn, with late events.
(folder / "late.csv").write_text("id,seq,n\n" + "".join(f"{key},2,0\n" for key in range(500)))
late = weir(
    "autocdc", target, "--source", folder / "late.csv", "--scd=2", "--keys=id", "--sequence-by=seq"
)
assert late.returncode == 0, late.stderr
(target / "fail").touch()
stream(4)
assert not (target / "fail").exists()
assert [count(test) for test in ("true", "__END_AT IS NULL", "__END_AT = seq + 1")] == [
    3500,
    1000,
    2000,
]

# Weir's UPDATE races Delta's own. Either may lose, and then nothing of it is there.
wins = []


def add(session, amount):
    try:
        session.sql(f"UPDATE {name} SET n = n + {amount} WHERE id < 10 AND seq = 4")
        wins.append(amount)
    except (PySparkException, Py4JJavaError) as error:
        assert "DELTA_CONCURRENT" in str(error), error


stock = spark.newSession()
stock.conf.set("spark.weir.enabled", "false")
(target / "fail").touch()
racers = [threading.Thread(target=add, args=racer) for racer in [(spark, 1), (stock, 10)]]
[racer.start() for racer in racers]
[racer.join() for racer in racers]
assert wins and [count("true"), count(f"n = {sum(wins)}")] == [3500, 10]
assert all(file.stat().st_size != len("PAR1") for file in target.glob("part-*")), (
    "a failed task left its file"
)

# An executor dies during a MERGE whose source gives other keys each time that it is computed.
# With little memory the source is shuffled, and with much it is broadcast.
for memory in ("1k", "64m"):
    merged = folder / f"merged-{memory}"
    spark.conf.set("spark.weir.task.memory", memory)
    rows = spark.range(1000, numPartitions=4).selectExpr("id", "0 AS batch")
    rows.write.format("delta").option("delta.enableDeletionVectors", "true").save(str(merged))
    (merged / "die").touch()
    # Each pair of keys gives exactly one, so a mix of two computations would give some none or both.
    source = "SELECT id * 2 + int(java_method('java.lang.Math', 'random') < '0.5') AS id, 1 AS batch FROM range(0, 1000, 1, 4)"
    [[affected, updated, _, inserted]] = spark.sql(
        f"MERGE INTO delta.`{merged}` t USING ({source}) s ON t.id = s.id "
        "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
    ).collect()
    assert not (merged / "die").exists() and [affected, updated, inserted] == [1000, 500, 500]
    found = [line.split(",") for line in weir("scan", merged).stdout.decode().split()[1:]]
    assert len(found) == len({key for key, _ in found}) == 1500
    assert sorted(int(key) // 2 for key, batch in found if batch == "1") == list(range(1000))
    assert list(merged.glob("*.weir.*"))
