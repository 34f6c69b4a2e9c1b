package weir

import org.apache.spark.sql.{Column, Dataset}

package object spark {

  /** With `import weir.spark._`, any Dataset can count its keys as its rows flow. */
  implicit class WeirDataset[T](private val rows: Dataset[T]) extends AnyVal {

    /** Counts the values of `columns`, or with no columns, the keys of the Dataset's join. */
    def inlineColumnsCount(columns: Column*): Dataset[T] =
      rows.hint(KeyCountRules.Hint, columns: _*)

    /** Counts the values of the named columns. */
    def inlineColumnsCount(column: String, columns: String*): Dataset[T] =
      rows.hint(KeyCountRules.Hint, (column +: columns): _*)
  }
}
