import java.io.File;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;

/** The README's scan, for a Spark that is only a class path. */
class ScanOrders {
  public static void main(String[] arguments) {
    SparkSession spark =
        SparkSession.builder()
            .master("local[1]")
            .config("spark.sql.extensions", "io.delta.sql.DeltaSparkSessionExtension,weir.spark.WeirExtension")
            .config("spark.sql.catalog.spark_catalog", "org.apache.spark.sql.delta.catalog.DeltaCatalog")
            .config("spark.databricks.delta.snapshotPartitions", "1")
            .config("spark.ui.enabled", "false")
            .getOrCreate();
    String table = new File("examples/orders").getAbsolutePath();
    Dataset<Row> orders = spark.read().format("delta").load(table).where("total > 100");
    orders.explain();
    orders.show();
    spark.stop();
  }
}
