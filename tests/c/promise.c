/* What released programs were compiled against. A change to any of it fails to compile or to link.
 */

#include <weir.h>

#define AT(type, member, offset) _Static_assert(offsetof(type, member) == (offset), #member)
#define SIZED(type, size) _Static_assert(sizeof(type) == (size), #type)
#define VALUED(name, value) _Static_assert((name) == (value), #name)

VALUED(WEIR_DROP_NONE, 0);
VALUED(WEIR_DROP_IF_CONTAINED, 1);
VALUED(WEIR_DROP_IF_NOT_CONTAINED, 2);
VALUED(WEIR_STATUS_OK, 0);
VALUED(WEIR_STATUS_FAILED, 1);
VALUED(WEIR_STATUS_BAD_ARGUMENT, 2);
VALUED(WEIR_STATUS_CONFLICT, 3);
VALUED(WEIR_STATUS_UNKNOWN_OUTCOME, 4);

AT(WeirSplit, location, 0);
AT(WeirSplit, start, 8);
AT(WeirSplit, length, 16);
AT(WeirSplit, add, 24);
AT(WeirSplit, drop, 32);
AT(WeirSplit, deletion_vector, 40);
AT(WeirSplit, deletion_vector_length, 48);
AT(WeirSplit, cardinality, 56);
SIZED(WeirSplit, 64);
AT(WeirSplitSource, next, 8);
SIZED(WeirSplitSource, 16);
AT(WeirStorage, open, 8);
AT(WeirStorage, prefetch, 16);
AT(WeirStorage, read, 24);
AT(WeirStorage, close, 32);
SIZED(WeirStorage, 40);
AT(WeirOutput, create, 8);
AT(WeirOutput, write, 16);
AT(WeirOutput, finish, 24);
AT(WeirOutput, abort, 32);
SIZED(WeirOutput, 40);

/* A pointer of each one's exact type. They are not static, so that the linker looks for each. */
#define FUNCTION(result, name, ...) result (*promised_##name)(__VA_ARGS__) = name
#define TYPED(type, member, as)                                                                    \
  _Static_assert(_Generic(((type *)0)->member, as: 1, default: 0), #member)
#define CALLBACK(type, member, result, ...) TYPED(type, member, result (*)(__VA_ARGS__))

typedef const char *Text;

TYPED(WeirSplit, location, Text);
TYPED(WeirSplit, start, uint64_t);
TYPED(WeirSplit, length, uint64_t);
TYPED(WeirSplit, add, Text);
TYPED(WeirSplit, drop, uint32_t);
TYPED(WeirSplit, deletion_vector, const uint8_t *);
TYPED(WeirSplit, deletion_vector_length, size_t);
TYPED(WeirSplit, cardinality, uint64_t);

CALLBACK(WeirSplitSource, next, int, void *, WeirSplit *);
CALLBACK(WeirStorage, open, int, void *, Text, void **, uint64_t *);
CALLBACK(WeirStorage, prefetch, void, void *, void *, uint64_t, size_t);
CALLBACK(WeirStorage, read, int, void *, void *, uint64_t, uint8_t *, size_t);
CALLBACK(WeirStorage, close, void, void *, void *);
CALLBACK(WeirOutput, create, int, void *, Text, void **);
CALLBACK(WeirOutput, write, int, void *, void *, const uint8_t *, size_t);
CALLBACK(WeirOutput, finish, int, void *, void *);
CALLBACK(WeirOutput, abort, void, void *, void *);

FUNCTION(uint32_t, weir_abi_version, void);
FUNCTION(Text, weir_error_message, const WeirError *);
FUNCTION(void, weir_error_free, WeirError **);
FUNCTION(void, weir_string_free, char **);
FUNCTION(WeirStatus, weir_scan_new_for_table, Text, Text, Text, WeirScan **, WeirError **);
FUNCTION(WeirStatus, weir_scan_new_for_splits, Text, Text, const WeirSplitSource *,
         const WeirStorage *, WeirScan **, WeirError **);
FUNCTION(WeirStatus, weir_scan_stream, const WeirScan *, struct ArrowArrayStream *, WeirError **);
FUNCTION(void, weir_scan_cancel, const WeirScan *);
FUNCTION(WeirStatus, weir_scan_metrics, const WeirScan *, char **, WeirError **);
FUNCTION(WeirStatus, weir_scan_advance_cursor, const WeirScan *, uint64_t *, WeirError **);
FUNCTION(void, weir_scan_free, WeirScan **);
FUNCTION(WeirStatus, weir_skew_of_table, Text, Text, Text, char **, WeirError **);
FUNCTION(WeirStatus, weir_skew_of_stream, struct ArrowArrayStream *, Text, char **, WeirError **);
FUNCTION(WeirStatus, weir_write_new_for_table, Text, Text, Text, WeirWrite **, WeirError **);
FUNCTION(WeirStatus, weir_write_new_for_splits, Text, Text, Text, Text, const WeirSplitSource *,
         const WeirStorage *, const WeirOutput *, WeirWrite **, WeirError **);
FUNCTION(WeirStatus, weir_write_run, const WeirWrite *, char **, WeirError **);
FUNCTION(void, weir_write_cancel, const WeirWrite *);
FUNCTION(void, weir_write_free, WeirWrite **);

int main(void) { return promised_weir_abi_version() >= WEIR_ABI_VERSION ? 0 : 1; }
