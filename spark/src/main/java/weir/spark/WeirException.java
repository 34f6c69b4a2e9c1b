package weir.spark;

import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.spark.SparkThrowable;

/** A failure in native code. The message names the cause, and Spark's error class if it has one. */
public final class WeirException extends RuntimeException implements SparkThrowable {
  private static final long serialVersionUID = 1L;
  private static final Pattern ERROR_CLASS = Pattern.compile("\\[([A-Z][A-Z_0-9.]+)] ");

  public WeirException(String message) {
    super(message);
  }

  /** Spark's error class, or null. */
  public String getCondition() {
    Matcher found = ERROR_CLASS.matcher(getMessage());
    return found.find() ? found.group(1) : null;
  }

  /** The name of {@link #getCondition} before Spark 4. */
  @SuppressWarnings("deprecation")
  public String getErrorClass() {
    return getCondition();
  }
}
