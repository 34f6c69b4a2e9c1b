package weir.spark;

import org.apache.spark.SparkThrowable;

/** A failure of Weir's for which neither Spark nor Delta has an exception of its own. */
public final class WeirException extends RuntimeException implements SparkThrowable {
  private static final long serialVersionUID = 2L;

  private final String errorClass;
  private final String parametersJson;

  public WeirException(String message) {
    this(message, null, "{}");
  }

  /** Native code calls this too. {@code parametersJson} fills Spark's message for the class. */
  WeirException(String message, String errorClass, String parametersJson) {
    super(message);
    this.errorClass = errorClass;
    this.parametersJson = parametersJson;
  }

  /** The error class, or null. */
  public String getCondition() {
    return errorClass;
  }

  /** The name of {@link #getCondition} before Spark 4. */
  @SuppressWarnings("deprecation")
  public String getErrorClass() {
    return errorClass;
  }

  String parametersJson() {
    return parametersJson;
  }
}
