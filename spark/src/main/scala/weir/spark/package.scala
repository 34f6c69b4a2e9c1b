package weir

import org.apache.spark.sql.{Column, Dataset}

package object spark {

  /** With `import weir.spark._`, any Dataset can count its keys as its rows flow. */
  implicit class WeirDataset[T](private val rows: Dataset[T]) extends AnyVal {

    /** With no columns, it counts the keys of the Dataset's join. */
    def inlineColumnsCount(columns: Column*): Dataset[T] =
      rows.hint(KeyCountRules.Hint, columns: _*)

    def inlineColumnsCount(column: String, columns: String*): Dataset[T] =
      rows.hint(KeyCountRules.Hint, (column +: columns): _*)
  }
}
