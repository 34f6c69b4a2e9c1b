package weir.spark

import org.apache.hadoop.conf.Configuration
import org.apache.spark.sql.internal.SQLConf

/** Chooses the session's settings that the native planner sees, to obey them or refuse them. */
private[spark] object WriteSettings {
  private val Prefixes = Seq("spark.sql.", "spark.databricks.delta.", "parquet.")

  /** Catalog options are never sent, since they can hold URLs and credentials under any name. */
  private val Catalogs = "spark.sql.catalog."

  /** The values of settings that match are hidden, so the planner learns only that they are set. */
  private val Secret = "(?i)secret|password|token|credential|access[._-]?key|encryption\\.".r

  /** These are sent even when they are not set, since their default differs between Sparks. */
  private val Calendars =
    Seq("spark.sql.parquet.datetimeRebaseModeInRead", "spark.sql.parquet.int96RebaseModeInRead")

  /** Returns the settings to send. The session's values override Hadoop's `parquet.` properties. */
  def of(conf: SQLConf, hadoop: Configuration): Map[String, String] = {
    val parquet = Map.newBuilder[String, String]
    hadoop
      .getPropsWithPrefix("parquet.")
      .forEach((key, value) => parquet += s"parquet.$key" -> value)
    val calendars = Calendars.map(key => key -> conf.getConfString(key))
    (parquet.result() ++ conf.getAllConfs ++ calendars).collect {
      case (key, value) if Prefixes.exists(key.startsWith) && !key.startsWith(Catalogs) =>
        key -> (if (value.isEmpty || Secret.findFirstIn(key).isEmpty) value else "(hidden)")
    }
  }
}
