package weir.spark;

/** A failure in native code. The message names the file, and Spark's error class if it has one. */
public final class WeirException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  public WeirException(String message) {
    super(message);
  }
}
