"""The jar on a Spark that is too old for it. `make test-spark-rare` runs this."""

from pathlib import Path

from live import PROJECT, jar_for
from test_deployments import Scanning, run


class OldSpark(Scanning):
    def test_spark_3_4_runs_as_before(self):
        options = PROJECT / "spark" / "src" / "test" / "resources" / "jvm.options"
        class_path = (PROJECT / "spark" / "target" / "3.4" / "class-path").read_text()
        jars = f"{jar_for('3.5')}:{class_path}"
        done = run(
            ["java", f"@{options}", "-cp", jars, Path(__file__).with_name("ScanOrders.java")]
        )
        self.assert_scanned(done, natively=False, warning="this is Spark 3.4")
