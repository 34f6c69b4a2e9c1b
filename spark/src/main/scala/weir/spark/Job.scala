package weir.spark

import java.time.Instant
import java.time.temporal.ChronoUnit

import com.fasterxml.jackson.databind.JsonNode
import org.apache.hadoop.conf.Configuration
import org.apache.spark.sql.SparkSession
import org.apache.spark.sql.delta.DeltaLog

/** A command's description, as `jobs/description.rs` in the JNI bridge reads it. */
private[spark] class Job private (
    val spark: SparkSession,
    val table: String,
    val hadoop: Configuration,
    members: Map[String, Any]) {
  private lazy val description = Json.bytes(members)

  /** Returns a copy with these members added to the description, or replaced in it. */
  def including(more: (String, Any)*): Job = new Job(spark, table, hadoop, members ++ more)

  /**
   * Makes the native call `name` on the driver. `jobs/mod.rs` in the JNI bridge lists the calls.
   */
  def call(
      name: String,
      argument: Any = null,
      metadataAt: Long => Array[Byte] = _ => null): JsonNode = {
    Availability.requireLibrary()
    val host = new HadoopHost(hadoop, metadata = metadataAt)
    try Json.parse(host.serving(Native.call(name, description, Json.bytes(argument), host)))
    finally host.close()
  }
}

private[spark] object Job {

  /**
   * Describes a command on the table of `log`, with the session's settings and the current time.
   */
  def apply(spark: SparkSession, log: DeltaLog, command: String, members: (String, Any)*): Job = {
    val hadoop = log.newDeltaHadoopConf()
    val common = Map[String, Any](
      "command" -> command,
      "root" -> HadoopHost.location(log.dataPath),
      "timeZone" -> spark.sessionState.conf.sessionLocalTimeZone,
      "now" -> ChronoUnit.MICROS.between(Instant.EPOCH, Instant.now()),
      "settings" -> WriteSettings.of(spark.sessionState.conf, hadoop)
    )
    new Job(spark, log.dataPath.toString, hadoop, common ++ members)
  }
}
