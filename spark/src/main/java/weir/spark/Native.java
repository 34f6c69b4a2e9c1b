package weir.spark;

/** The functions of the native library. Only {@code NativeScan} calls those that take a handle. */
final class Native {
  static final int ABI_VERSION = 1;

  /** What {@link #step} gives when it has no batch. */
  static final int BUSY = 0;

  static final int END_OF_SPLIT = -1;

  /** The places in the array that {@link #metrics} fills. */
  static final int BYTES_HELD = 0;

  static final int BYTES_READ = 1;
  static final int ROWS_DELETED = 2;
  static final int ROW_GROUPS_SKIPPED = 3;
  static final int CHUNKS_FUSED = 4;
  static final int CHUNKS_STOCK = 5;
  static final int METRICS = 6;

  /** A data file that native code cannot open for itself. */
  interface File {
    long size();

    /** Copies bytes of the file to {@code address}. It gives false in place of throwing. */
    boolean read(long offset, long address, long length);
  }

  private Native() {}

  static native int abiVersion();

  /** The native memory of all scans in this process. */
  static native long allocatedBytes();

  /** Gives a handle, which must be closed exactly once. */
  static native long open(byte[] plan);

  /** With no {@code file}, the location is a local path. With no {@code vector}, all rows live. */
  static native void startSplit(
      long handle,
      String location,
      long start,
      long length,
      File file,
      byte[] vector,
      long cardinality,
      boolean keepMembers);

  /** Frees the last batch and does a bounded amount of work. It gives the rows of any new batch. */
  static native int step(long handle, long[] layout);

  static native void metrics(long handle, long[] out);

  static native void close(long handle);
}
