package weir.spark;

import java.math.BigDecimal;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.util.Arrays;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.Decimal;
import org.apache.spark.sql.types.MapType;
import org.apache.spark.sql.types.NullType;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.vectorized.ColumnVector;
import org.apache.spark.sql.vectorized.ColumnarArray;
import org.apache.spark.sql.vectorized.ColumnarMap;
import org.apache.spark.unsafe.Platform;
import org.apache.spark.unsafe.types.UTF8String;

/**
 * A column of the current batch, read where native code left it. {@code layout.rs} in the JNI
 * bridge describes the slots. It is public for Spark's generated code alone.
 */
public final class NativeVector extends ColumnVector {
  static final int SLOTS = 4;
  private static final int MAX_INLINE_STRING = 12;
  private static final int MAX_LONG_DIGITS = 18;

  private final NativeVector[] children;
  private final boolean alwaysNull;
  private long validity;
  private long firstValidityBit;
  private long values;
  private long extra;
  private int rows;

  NativeVector(DataType type) {
    super(type);
    children = Arrays.stream(childTypes(type)).map(NativeVector::new).toArray(NativeVector[]::new);
    alwaysNull = type instanceof NullType;
  }

  private static DataType[] childTypes(DataType type) {
    if (type instanceof StructType) {
      return Arrays.stream(((StructType) type).fields())
          .map(field -> field.dataType())
          .toArray(DataType[]::new);
    } else if (type instanceof ArrayType) {
      return new DataType[] {((ArrayType) type).elementType()};
    } else if (type instanceof MapType) {
      return new DataType[] {((MapType) type).keyType(), ((MapType) type).valueType()};
    }
    return new DataType[0];
  }

  /** How many slots this vector and those under it take. */
  int slots() {
    return SLOTS + Arrays.stream(children).mapToInt(NativeVector::slots).sum();
  }

  /** Points at the arrays that start at {@code slot}, and gives the slot after them. */
  int load(long[] layout, int slot, int rowCount) {
    validity = layout[slot];
    firstValidityBit = layout[slot + 1];
    values = layout[slot + 2];
    extra = layout[slot + 3];
    rows = rowCount;
    int next = slot + SLOTS;
    for (NativeVector child : children) {
      next = child.load(layout, next, type instanceof StructType ? rows : getInt(rows));
    }
    return next;
  }

  /** The native task owns the memory. */
  @Override
  public void close() {}

  @Override
  public boolean hasNull() {
    return alwaysNull || validity != 0;
  }

  @Override
  public int numNulls() {
    int nulls = 0;
    for (int row = 0; hasNull() && row < rows; row++) {
      nulls += isNullAt(row) ? 1 : 0;
    }
    return nulls;
  }

  @Override
  public boolean isNullAt(int row) {
    return validity == 0 ? alwaysNull : !bit(validity, firstValidityBit + row);
  }

  private static boolean bit(long address, long index) {
    return (Platform.getByte(null, address + (index >>> 3)) >> (index & 7) & 1) != 0;
  }

  @Override
  public boolean getBoolean(int row) {
    return bit(values, extra + row);
  }

  @Override
  public byte getByte(int row) {
    return Platform.getByte(null, values + row);
  }

  @Override
  public short getShort(int row) {
    return Platform.getShort(null, values + 2L * row);
  }

  @Override
  public int getInt(int row) {
    return Platform.getInt(null, values + 4L * row);
  }

  @Override
  public long getLong(int row) {
    return Platform.getLong(null, values + 8L * row);
  }

  @Override
  public float getFloat(int row) {
    return Platform.getFloat(null, values + 4L * row);
  }

  @Override
  public double getDouble(int row) {
    return Platform.getDouble(null, values + 8L * row);
  }

  @Override
  public Decimal getDecimal(int row, int precision, int scale) {
    if (isNullAt(row)) {
      return null;
    }
    long low = Platform.getLong(null, values + 16L * row);
    if (precision <= MAX_LONG_DIGITS) {
      return Decimal.createUnsafe(low, precision, scale);
    }
    long high = Platform.getLong(null, values + 16L * row + 8);
    BigInteger unscaled =
        new BigInteger(ByteBuffer.allocate(16).putLong(high).putLong(low).array());
    return Decimal.apply(new BigDecimal(unscaled, scale), precision, scale);
  }

  @Override
  public UTF8String getUTF8String(int row) {
    if (isNullAt(row)) {
      return null;
    }
    long view = values + 16L * row;
    int length = Platform.getInt(null, view);
    long address = view + 4;
    if (length > MAX_INLINE_STRING) {
      long buffer = Platform.getLong(null, extra + 8L * Platform.getInt(null, view + 8));
      address = buffer + Platform.getInt(null, view + 12);
    }
    return UTF8String.fromAddress(null, address, length);
  }

  @Override
  public byte[] getBinary(int row) {
    return isNullAt(row) ? null : getUTF8String(row).getBytes();
  }

  @Override
  public ColumnarArray getArray(int row) {
    return isNullAt(row) ? null : new ColumnarArray(children[0], getInt(row), length(row));
  }

  @Override
  public ColumnarMap getMap(int row) {
    return isNullAt(row)
        ? null
        : new ColumnarMap(children[0], children[1], getInt(row), length(row));
  }

  private int length(int row) {
    return getInt(row + 1) - getInt(row);
  }

  @Override
  public ColumnVector getChild(int ordinal) {
    return children[ordinal];
  }
}
