package weir.spark;

/** The functions of the native library. Only a handle's owner calls those that take one. */
final class Native {
  static final int ABI_VERSION = 6;

  /** What {@link #step} gives when it has no batch. */
  static final int BUSY = 0;

  /** The end of the task's rows. */
  static final int END = -1;

  /** The indexes in the array that {@link #metrics} fills. */
  static final int BYTES_HELD = 0;

  static final int BYTES_READ = 1;
  static final int ROWS_DELETED = 2;
  static final int ROW_GROUPS_SKIPPED = 3;
  static final int CHUNKS_FUSED = 4;
  static final int CHUNKS_STOCK = 5;
  static final int BYTES_SPILLED = 6;
  static final int ROWS_SCANNED = 7;
  static final int METRICS = 8;

  /** What native code calls back. In place of throwing, a method gives {@code FAILED} or null. */
  interface Host {
    long FAILED = -1;
    long ABSENT = -2;

    /** Gives the number of a stream, or {@code ABSENT}. */
    long open(String location);

    long size(long stream);

    /** Returns at once, with the number of the read. It must be released, as a stream must. */
    long startRead(long stream, long offset, long length);

    /** Waits for a read, and copies all its bytes to {@code address}. */
    long finishRead(long read, long address);

    long create(String location);

    long write(long stream, long address, long length);

    /** Closes a new file, which is then whole. */
    long finish(long stream);

    long release(long stream);

    long delete(String location);

    /** JSON that describes each entry of the folder, or is {@code null} if the folder is absent. */
    byte[] list(String folder);

    /** The same, for the entries at any depth. */
    byte[] walk(String folder);

    byte[] metadataAt(String version);

    /** It is empty at the end. The argument is only there so that it is called like the others. */
    byte[] nextInput(String unused);

    /** What a callback threw, as text. It is empty if none has. */
    byte[] failure(String unused);
  }

  private Native() {}

  static native int abiVersion();

  /** The native memory of all tasks in this process. */
  static native long allocatedBytes();

  /** Plans on the driver. The job, the argument and the result are JSON. */
  static native byte[] call(String name, byte[] job, byte[] argument, Host host);

  /** Gives a handle, which must be closed exactly once. */
  static native long openScan(byte[] plan, Host host);

  /** The same, for one task of a job. */
  static native long openJob(byte[] job, byte[] assignment, Host host);

  /** The same, for a scan that is read through an Arrow C stream instead of being stepped. */
  static native long openStream(byte[] plan, Host host);

  /** Where that stream's structure is, until the handle is closed. */
  static native long streamAddress(long handle);

  /** Frees the last batch and does a bounded amount of work. It gives the rows of any new batch. */
  static native int step(long handle, long[] layout);

  static native void metrics(long handle, long[] out);

  static native void close(long handle);

  /** Gives a handle of another kind, for the next three functions. */
  static native long openCounter(byte[] settings);

  static native void count(long handle, byte[] rows);

  static native byte[] counterState(long handle);

  static native void closeCounter(long handle);
}
