package org.apache.spark.sql.weir

import org.apache.spark._

/**
 * Constructors for the exceptions that are private to Spark's package. Each takes an error class
 * and its parameters.
 */
object SparkExceptions {
  type Constructor = (String, Map[String, String]) => Throwable
  private val NoContext = Array.empty[QueryContext]

  val arithmetic: Constructor = new SparkArithmeticException(_, _, NoContext, "")
  val arrayIndex: Constructor = new SparkArrayIndexOutOfBoundsException(_, _, NoContext, "")
  val dateTime: Constructor = new SparkDateTimeException(_, _, NoContext, "")
  val numberFormat: Constructor = new SparkNumberFormatException(_, _, NoContext, "")
  val runtime: Constructor = new SparkRuntimeException(_, _, null, NoContext, "")
  val upgrade: Constructor = new SparkUpgradeException(_, _, null)
}
