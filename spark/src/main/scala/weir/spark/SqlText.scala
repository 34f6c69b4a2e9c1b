package weir.spark

import java.math.BigDecimal

import org.apache.spark.sql.catalyst.util.DateTimeUtils
import org.apache.spark.sql.types._
import org.apache.spark.unsafe.types.UTF8String

/** Writes names and constants as SQL that Weir parses back exactly, in any time zone. */
private[spark] object SqlText {
  def name(name: String): String = s"`${name.replace("`", "``")}`"

  /**
   * Returns the SQL of a constant in Catalyst's internal form, or `None` for an unsupported type.
   */
  def literal(constant: Any, dataType: DataType): Option[String] = Option(
    (constant, dataType) match {
      case (null, _) => s"cast(NULL AS ${dataType.sql})"
      case (text: UTF8String, _) if text.getBytes.forall(isPlain) => s"'$text'"
      case (text: UTF8String, _) => s"string(${hex(text.getBytes)})"
      case (bytes: Array[Byte], _) => hex(bytes)
      case (days: Int, DateType) => s"(DATE '1970-01-01' + $days)"
      case (micros: Long, TimestampType) =>
        s"timestamp(${BigDecimal.valueOf(micros, 6).toPlainString})"
      case (micros: Long, TimestampNTZType) =>
        s"cast('${DateTimeUtils.microsToLocalDateTime(micros)}' AS TIMESTAMP_NTZ)"
      case (_, BooleanType | IntegerType) => constant.toString
      case (_, LongType) => s"${constant}L"
      case (_, _: NumericType) => s"cast('$constant' AS ${dataType.sql})"
      case _ => null
    })

  /** Whether this is a scalar type that Weir's SQL supports. Collated strings are excluded. */
  def isFlat(dataType: DataType): Boolean = dataType match {
    case _: NumericType | BooleanType | BinaryType | DateType | TimestampType | TimestampNTZType =>
      true
    case other => other == StringType
  }

  def isIntegral(dataType: DataType): Boolean =
    Seq(ByteType, ShortType, IntegerType, LongType).contains(dataType)

  private def isPlain(byte: Byte): Boolean = byte >= ' ' && byte != '\'' && byte != '\\'

  private def hex(bytes: Array[Byte]): String = bytes.map("%02X".format(_)).mkString("X'", "", "'")
}
