/*
 * Weir's C interface. docs/c.md is its manual.
 *
 * Strings are UTF-8 and end with a zero byte. Arguments are borrowed for the call, unless it says
 * otherwise. A function that can fail returns a status. On success it writes its outputs; on failure
 * it writes only `*error`, which the caller frees with weir_error_free. `error` may be NULL.
 *
 * The structures never change. What is added later comes in new ones, with new functions.
 */

#ifndef WEIR_H
#define WEIR_H

/* Generated from ffi/src by `make headers`. Do not edit. */

#include <stddef.h>
#include <stdint.h>
#include "weir_arrow.h"

/**
 * Rises when the interface gains something. Nothing is ever taken away.
 */
#define WEIR_ABI_VERSION 2

/**
 * The file has no deletion vector.
 */
#define WEIR_DROP_NONE 0

/**
 * The rows in the deletion vector are dropped, as in any scan of a version.
 */
#define WEIR_DROP_IF_CONTAINED 1

/**
 * Only the rows in the deletion vector are kept.
 */
#define WEIR_DROP_IF_NOT_CONTAINED 2

typedef enum WeirStatus {
  WEIR_STATUS_OK = 0,
  /**
   * The request could not be planned or run. The message names the cause.
   */
  WEIR_STATUS_FAILED = 1,
  /**
   * An argument was NULL or malformed, or a call came out of order.
   */
  WEIR_STATUS_BAD_ARGUMENT = 2,
  /**
   * A concurrent commit won, and nothing was committed. The command may be planned and run again.
   */
  WEIR_STATUS_CONFLICT = 3,
  /**
   * The commit may or may not have landed. The message says how to find out.
   */
  WEIR_STATUS_UNKNOWN_OUTCOME = 4,
  /**
   * A vacuum stopped after it had begun to delete. The table is whole, and it may be run again.
   */
  WEIR_STATUS_UNFINISHED = 5,
} WeirStatus;

/**
 * Why a call failed.
 */
typedef struct WeirError WeirError;

/**
 * A planned scan. Its functions may be called from any thread.
 */
typedef struct WeirScan WeirScan;

/**
 * A planned command that writes. Its functions may be called from any thread.
 */
typedef struct WeirWrite WeirWrite;

/**
 * Part of one data file. Weir zeroes it before asking, and copies what it points to before it
 * calls the host again.
 */
typedef struct WeirSplit {
  /**
   * For the storage to open, and the value of `_metadata.file_path`.
   */
  const char *location;
  /**
   * The split owns the row groups whose midpoints lie in `length` bytes from `start`.
   */
  uint64_t start;
  /**
   * UINT64_MAX reaches to the end of the file.
   */
  uint64_t length;
  /**
   * The JSON of the file's `add` action, for its partition values, size and row ids. It may be
   * NULL when the request is a scan that uses none of those. Weir does not load its `deletionVector`: the host
   * passes that below.
   */
  const char *add;
  /**
   * One of the WEIR_DROP constants.
   */
  uint32_t drop;
  /**
   * The whole file's deletion vector: its magic number and bitmap, without the size and checksum
   * that surround them in a file. It may be NULL when the cardinality is 0.
   */
  const uint8_t *deletion_vector;
  size_t deletion_vector_length;
  uint64_t cardinality;
} WeirSplit;

typedef struct WeirSplitSource {
  void *context;
  /**
   * Called only when the scan is about to read another split. Returns 0 after filling `split`,
   * or leaving it untouched when there are no more. Any other result is an errno, and fails the scan.
   */
  int (*next)(void *context, struct WeirSplit *split);
} WeirSplitSource;

/**
 * How to read data files. A callback that returns an int gives 0 or an errno.
 */
typedef struct WeirStorage {
  void *context;
  /**
   * Sets `*file` to whatever the other callbacks should be given, and `*size` to its length.
   */
  int (*open)(void *context, const char *location, void **file, uint64_t *size);
  /**
   * May be NULL. Says that this range will probably be read soon, so that the host can start on it.
   */
  void (*prefetch)(void *context, void *file, uint64_t offset, size_t length);
  /**
   * Fills the whole of `buffer`, which stays Weir's.
   */
  int (*read)(void *context, void *file, uint64_t offset, uint8_t *buffer, size_t length);
  /**
   * May be NULL. Called once for each `open` that succeeded.
   */
  void (*close)(void *context, void *file);
} WeirStorage;

/**
 * How to write new files. A callback that returns an int gives 0 or an errno. Each `create` that
 * succeeded is followed by one call of `finish` or of `abort`.
 */
typedef struct WeirOutput {
  void *context;
  /**
   * Starts a file, in any folders that it needs, and sets `*file` for the other callbacks.
   */
  int (*create)(void *context, const char *location, void **file);
  /**
   * Appends all of `bytes`, which stay Weir's.
   */
  int (*write)(void *context, void *file, const uint8_t *bytes, size_t length);
  /**
   * Makes the file durable, and closes it even on failure.
   */
  int (*finish)(void *context, void *file);
  /**
   * Closes a file that is not wanted.
   */
  void (*abort)(void *context, void *file);
} WeirOutput;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * The WEIR_ABI_VERSION of the library that was loaded. It must be at least the header's.
 */
uint32_t weir_abi_version(void);

/**
 * The message, which belongs to `error`. It is empty for NULL.
 *
 * # Safety
 * `error` is NULL, or has not been freed.
 */
const char *weir_error_message(const struct WeirError *error);

/**
 * Frees `*error` and sets it to NULL. Either pointer may be NULL.
 *
 * # Safety
 * `*error` is NULL, or came from Weir and has not been freed.
 */
void weir_error_free(struct WeirError **error);

/**
 * Frees `*string` and sets it to NULL. Either pointer may be NULL.
 *
 * # Safety
 * `*string` is NULL, or is a string that Weir gave to the caller and that has not been freed.
 */
void weir_string_free(char **string);

/**
 * Lists the commits of the Delta table at `location`, the latest first, as a JSON array. `request`
 * and `options` are JSON; `options` may be NULL. Free `*out` with weir_string_free.
 *
 * # Safety
 * Each pointer is valid or NULL.
 */
enum WeirStatus weir_history_of_table(const char *location,
                                      const char *request,
                                      const char *options,
                                      char **out,
                                      struct WeirError **error);

/**
 * Plans a scan of the Delta table or Parquet file at `location`, or a read of a table's changes, to
 * run on Weir's own threads.
 * `request` and `options` are JSON; `options` may be NULL. Free `*out` with weir_scan_free.
 *
 * # Safety
 * Each pointer is valid or NULL.
 */
enum WeirStatus weir_scan_new_for_table(const char *location,
                                        const char *request,
                                        const char *options,
                                        struct WeirScan **out,
                                        struct WeirError **error);

/**
 * Plans one task, for a host that reads the log itself. `metadata` is the JSON of the table's
 * `metaData` action. With NULL for `storage`, locations are local paths or URLs. Free `*out` with
 * weir_scan_free.
 *
 * The task runs only inside the stream's functions, on the thread that calls them, and so do the
 * callbacks. `splits` and `storage` are copied. Their contexts stay the host's, and must live
 * until the stream is released.
 *
 * # Safety
 * Each pointer is valid or NULL, and the callbacks keep their contracts.
 */
enum WeirStatus weir_scan_new_for_splits(const char *metadata,
                                         const char *request,
                                         const struct WeirSplitSource *splits,
                                         const struct WeirStorage *storage,
                                         struct WeirScan **out,
                                         struct WeirError **error);

/**
 * Gives the scan's rows, once. Nothing is read until the first `get_next`. The caller releases the
 * stream and each array; they may outlive the scan and one another. Releasing the stream stops the
 * work. After an error, every `get_next` fails.
 *
 * # Safety
 * Each pointer is valid or NULL.
 */
enum WeirStatus weir_scan_stream(const struct WeirScan *scan,
                                 struct ArrowArrayStream *out,
                                 struct WeirError **error);

/**
 * Makes the stream fail soon, even while another thread is in `get_next`. `scan` may be NULL.
 *
 * # Safety
 * `scan` is NULL, or has not been freed.
 */
void weir_scan_cancel(const struct WeirScan *scan);

/**
 * Gives the metrics so far, as JSON. Free `*out` with weir_string_free.
 *
 * # Safety
 * Each pointer is valid or NULL.
 */
enum WeirStatus weir_scan_metrics(const struct WeirScan *scan,
                                  char **out,
                                  struct WeirError **error);

/**
 * Moves the cursor of a read of changes past its rows, and gives the last version that was read. Call it
 * when the stream has ended, and its rows are stored durably.
 *
 * # Safety
 * Each pointer is valid or NULL.
 */
enum WeirStatus weir_scan_advance_cursor(const struct WeirScan *scan,
                                         uint64_t *out,
                                         struct WeirError **error);

/**
 * Frees `*scan` and sets it to NULL. Either pointer may be NULL. A stream that was taken goes on.
 *
 * # Safety
 * `*scan` is NULL, or came from Weir, has not been freed, and is in use on no other thread.
 */
void weir_scan_free(struct WeirScan **scan);

/**
 * Counts the keys of the Delta table or Parquet file at `location`, on Weir's own threads, and gives
 * the report as JSON. `request` and `options` are JSON; `options` may be NULL. Free `*out` with
 * weir_string_free.
 *
 * # Safety
 * Each pointer is valid or NULL.
 */
enum WeirStatus weir_skew_of_table(const char *location,
                                   const char *request,
                                   const char *options,
                                   char **out,
                                   struct WeirError **error);

/**
 * The same for all the rows of `stream`, on the calling thread. The request has no `where`. Weir takes
 * the stream and releases it, even on failure.
 *
 * # Safety
 * Each pointer is valid or NULL, and the stream's arrays are valid Arrow.
 */
enum WeirStatus weir_skew_of_stream(struct ArrowArrayStream *stream,
                                    const char *request,
                                    char **out,
                                    struct WeirError **error);

/**
 * Plans a command against the latest version of the Delta table at `location`, to run on Weir's
 * own threads and be committed by Weir. `request` and `options` are JSON; `options` may be NULL.
 * Free `*out` with weir_write_free.
 *
 * # Safety
 * Each pointer is valid or NULL.
 */
enum WeirStatus weir_write_new_for_table(const char *location,
                                         const char *request,
                                         const char *options,
                                         struct WeirWrite **out,
                                         struct WeirError **error);

/**
 * The same for a command that takes a source and names none, whose rows are those of `stream`. Weir takes the
 * stream and releases it, even on failure. weir_write_run reads it, from any of Weir's threads, but from
 * one at a time.
 *
 * # Safety
 * Each pointer is valid or NULL, and the stream's arrays are valid Arrow.
 */
enum WeirStatus weir_write_new_for_stream(const char *location,
                                          struct ArrowArrayStream *stream,
                                          const char *request,
                                          const char *options,
                                          struct WeirWrite **out,
                                          struct WeirError **error);

/**
 * Plans one task of an update or a delete, for a host that reads the log and commits itself.
 * `root` is the location of the table's folder. `protocol` and `metadata` are the JSON of those
 * actions. Each split is a whole file, with its `add`. With NULL for `storage` or `output`, files
 * are read or written as local paths or URLs. Free `*out` with weir_write_free.
 *
 * The task and the callbacks run inside weir_write_run, on the thread that calls it. The structs
 * are copied. Their contexts stay the host's, and must live until that call returns.
 *
 * # Safety
 * Each pointer is valid or NULL, and the callbacks keep their contracts.
 */
enum WeirStatus weir_write_new_for_splits(const char *root,
                                          const char *protocol,
                                          const char *metadata,
                                          const char *request,
                                          const struct WeirSplitSource *splits,
                                          const struct WeirStorage *storage,
                                          const struct WeirOutput *output,
                                          struct WeirWrite **out,
                                          struct WeirError **error);

/**
 * Runs the command, once, and gives its result as JSON. For a table that is
 * `{"version": N or null, "metrics": {...}}`. For splits it is `{"actions": [...], "metrics": {...}}`.
 * Free `*out` with weir_string_free. Nothing was committed unless the status is WEIR_STATUS_OK,
 * WEIR_STATUS_UNKNOWN_OUTCOME or WEIR_STATUS_UNFINISHED.
 *
 * # Safety
 * Each pointer is valid or NULL.
 */
enum WeirStatus weir_write_run(const struct WeirWrite *write,
                               char **out,
                               struct WeirError **error);

/**
 * Makes weir_write_run fail soon, unless it has committed. `write` may be NULL.
 *
 * # Safety
 * `write` is NULL, or has not been freed.
 */
void weir_write_cancel(const struct WeirWrite *write);

/**
 * Frees `*write` and sets it to NULL. Either pointer may be NULL.
 *
 * # Safety
 * `*write` is NULL, or came from Weir, has not been freed, and is in use on no other thread.
 */
void weir_write_free(struct WeirWrite **write);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* WEIR_H */
