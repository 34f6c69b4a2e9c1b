/* What weir.h promises about bad arguments, failures, cancellation and ownership. */

#include <errno.h>
#include <pthread.h>

#include "checks.h"

static const char ALL[] = "{\"version\": 1, \"scan\": {}}";
static const char METADATA[] =
    "{\"partitionColumns\": [\"p\"], \"schemaString\": \"{\\\"fields\\\": ["
    "{\\\"name\\\": \\\"id\\\", \\\"type\\\": \\\"long\\\"},"
    "{\\\"name\\\": \\\"p\\\", \\\"type\\\": \\\"integer\\\"}]}\"}";
static const char ADD[] = "{\"path\": \"a\", \"size\": 1, \"partitionValues\": {\"p\": \"7\"}}";
static const uint8_t ROW_3[] = {0xd1, 0xd3, 0x39, 0x64, 1, 0, 0, 0, 0, 0, 0, 0,  0, 0, 0, 0, 0x3a,
                                0x30, 0,    0,    1,    0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, 3, 0};

static int stream_errno;

/* The number of rows, or -1 with the failure in stream_errno and stream_error. */
static int64_t drain(const WeirScan *scan) {
  struct ArrowArrayStream stream;
  struct ArrowArray batch;
  int64_t rows = 0;
  CHECK(weir_scan_stream(scan, &stream, &error) == WEIR_STATUS_OK);
  while (rows >= 0) {
    stream_errno = stream.get_next(&stream, &batch);
    if (stream_errno != 0) {
      CHECK(stream.get_next(&stream, &batch) == stream_errno);
      snprintf(stream_error, sizeof stream_error, "%s", stream.get_last_error(&stream));
      rows = -1;
    } else if (batch.release == NULL) {
      break;
    } else {
      rows += batch.length;
      batch.release(&batch);
    }
  }
  stream.release(&stream);
  return rows;
}

static void bad_arguments(const char *table) {
  WeirScan *scan = NULL;
  const WeirSplitSource no_callback = {NULL, NULL};
  const WeirStatus bad = WEIR_STATUS_BAD_ARGUMENT;
  REFUSED(weir_scan_new_for_table(NULL, ALL, NULL, &scan, &error), bad, "`location` is NULL");
  REFUSED(weir_scan_new_for_table(table, NULL, NULL, &scan, &error), bad, "`request` is NULL");
  REFUSED(weir_scan_new_for_table(table, ALL, NULL, NULL, &error), bad, "`out` is NULL");
  REFUSED(weir_scan_new_for_table("\xff", ALL, NULL, &scan, &error), bad, "not UTF-8");
  REFUSED(weir_scan_new_for_table(table, "{\"version\": 1}", NULL, &scan, &error), bad, "scan");
  REFUSED(weir_scan_new_for_table(table, ALL, "{\"thread\": 1}", &scan, &error), bad, "`thread`");
  REFUSED(weir_scan_new_for_table("nowhere", ALL, NULL, &scan, &error), WEIR_STATUS_FAILED,
          "nowhere");
  REFUSED(weir_scan_new_for_splits("{", ALL, &no_callback, NULL, &scan, &error), bad, "schema");
  REFUSED(weir_scan_new_for_splits(METADATA, ALL, NULL, NULL, &scan, &error), bad, "`splits`");
  REFUSED(weir_scan_new_for_splits(METADATA, ALL, &no_callback, NULL, &scan, &error), bad, "next");
  CHECK(weir_scan_new_for_table(NULL, NULL, NULL, NULL, NULL) == bad && scan == NULL);
  CHECK(weir_scan_stream(NULL, NULL, NULL) == bad && weir_scan_metrics(NULL, NULL, NULL) == bad);
  weir_scan_cancel(NULL);
  weir_scan_free(NULL);
  weir_scan_free(&scan);
  weir_error_free(NULL);
  weir_string_free(NULL);
}

static void table_level(const char *table) {
  WeirScan *scan = NULL;
  char *metrics = NULL;
  struct ArrowArrayStream again;
  CHECK(weir_scan_new_for_table(table, ALL, "{\"version\": 0}", &scan, &error) == WEIR_STATUS_OK);
  CHECK(drain(scan) == 12);
  REFUSED(weir_scan_stream(scan, &again, &error), WEIR_STATUS_BAD_ARGUMENT, "taken already");
  CHECK(weir_scan_metrics(scan, &metrics, &error) == WEIR_STATUS_OK);
  CHECK(strstr(metrics, "\"chunks_fused\":5") != NULL);
  weir_string_free(&metrics);
  weir_scan_free(&scan);
  CHECK(metrics == NULL && scan == NULL);
}

/* Gives `split` so many times, and then `result`. */
struct Feed {
  WeirSplit split;
  int times;
  int result;
  WeirScan *scan_to_cancel;
};

static void *cancel(void *scan) {
  weir_scan_cancel(scan);
  return NULL;
}

static int next_split(void *context, WeirSplit *split) {
  struct Feed *feed = context;
  if (feed->scan_to_cancel != NULL) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, cancel, feed->scan_to_cancel) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
  }
  if (feed->times-- <= 0) {
    return feed->result;
  }
  *split = feed->split;
  return 0;
}

static int64_t rows_of(struct Feed feed, const char *request, int cancelling) {
  const WeirSplitSource source = {&feed, next_split};
  WeirScan *scan = NULL;
  CHECK(weir_scan_new_for_splits(METADATA, request, &source, NULL, &scan, &error) ==
        WEIR_STATUS_OK);
  feed.scan_to_cancel = cancelling ? scan : NULL;
  const int64_t rows = drain(scan);
  weir_scan_free(&scan);
  return rows;
}

static int fails(struct Feed feed, int code, const char *words) {
  return rows_of(feed, ALL, 0) == -1 && stream_errno == code && strstr(stream_error, words) != NULL;
}

static void task_level(const char *file) {
  const WeirSplit split = {file,         0, UINT64_MAX, ADD, WEIR_DROP_IF_CONTAINED, ROW_3,
                           sizeof ROW_3, 1};
  const struct Feed good = {split, 2, 0, NULL};
  struct Feed feed = good;
  CHECK(rows_of(good, ALL, 0) == 22);
  CHECK(rows_of(good, "{\"version\": 1, \"scan\": {\"where\": \"p = 7 AND id < 1005\"}}", 0) == 6);
  CHECK(rows_of(good, "{\"version\": 1, \"scan\": {\"where\": \"p = 8\"}}", 0) == 0);
  CHECK(rows_of(good, ALL, 1) == -1 && strstr(stream_error, "cancelled") != NULL);
  CHECK(stream_errno == ECANCELED);
  feed.split.drop = WEIR_DROP_IF_NOT_CONTAINED;
  CHECK(rows_of(feed, ALL, 0) == 2);
  feed.result = EACCES;
  CHECK(fails(feed, EACCES, "Permission denied"));
  CHECK(rows_of(feed, "{\"version\": 1, \"scan\": {\"limit\": 2}}", 0) == 2);

  feed = good, feed.split.deletion_vector_length = 20;
  CHECK(fails(feed, EINVAL, "cut short"));
  feed = good, feed.split.cardinality = 2;
  CHECK(fails(feed, EINVAL, "holds 1 rows"));
  feed = good, feed.split.deletion_vector = NULL;
  CHECK(fails(feed, EINVAL, "`split->deletion_vector` is NULL"));
  feed = good, feed.split.drop = WEIR_DROP_NONE;
  CHECK(fails(feed, EINVAL, "`split->drop`"));
  feed.split.deletion_vector_length = 0, feed.split.cardinality = 0;
  CHECK(rows_of(feed, ALL, 0) == 24);
  feed.split.add = "{\"path\": \"a\", \"size\": 1, \"deletionVector\": {\"storageType\": \"i\","
                   "\"pathOrInlineDv\": \"\", \"sizeInBytes\": 1, \"cardinality\": 1}}";
  CHECK(fails(feed, EINVAL, "`split->drop`"));
  feed = good, feed.split.add = NULL;
  CHECK(fails(feed, EINVAL, "`split->add` is NULL"));
  feed = good, feed.split.location = NULL;
  CHECK(fails(feed, EINVAL, "`split->location` is NULL"));
  feed = good, feed.split.location = "missing.parquet";
  CHECK(fails(feed, ENOENT, "missing.parquet"));
  feed = good, feed.split.add =
                   "{\"path\": \"a\", \"size\": 1, \"deletionVector\": {\"storageType\": \"i\","
                   "\"pathOrInlineDv\": \"\", \"sizeInBytes\": 1, \"cardinality\": 2}}";
  CHECK(fails(feed, EINVAL, "`split->cardinality`"));
}

/* A file of 100 bytes that all equal 'x'. Reading it returns `*context`. */
static int open_file(void *context, const char *location, void **file, uint64_t *size) {
  (void)location;
  *file = context, *size = 100;
  return 0;
}

static int read_file(void *context, void *file, uint64_t offset, uint8_t *buffer, size_t length) {
  (void)file, (void)offset;
  memset(buffer, 'x', length);
  return *(int *)context;
}

static int errno_when_reads_return(int result) {
  struct Feed feed = {{"a", 0, UINT64_MAX, ADD, WEIR_DROP_NONE, NULL, 0, 0}, 1, 0, NULL};
  const WeirSplitSource source = {&feed, next_split};
  const WeirStorage storage = {&result, open_file, NULL, read_file, NULL};
  WeirScan *scan = NULL;
  CHECK(weir_scan_new_for_splits(METADATA, ALL, &source, &storage, &scan, &error) ==
        WEIR_STATUS_OK);
  CHECK(drain(scan) == -1);
  weir_scan_free(&scan);
  return stream_errno;
}

static void storage_failures(void) {
  CHECK(errno_when_reads_return(ENOMEM) == ENOMEM);
  CHECK(errno_when_reads_return(ESTALE) == ESTALE);
  CHECK(errno_when_reads_return(0) == EIO && strstr(stream_error, "damaged") != NULL);
}

/* The buffers behind a column of views hold the bytes of its rows, and no others. */
static void strings_are_compact(const char *table) {
  const char request[] = "{\"version\": 1, \"scan\": {\"columns\": [\"city\", "
                         "\"_metadata.file_name\"], \"limit\": 2}}";
  WeirScan *scan = NULL;
  struct ArrowArrayStream stream;
  struct ArrowArray batch;
  CHECK(weir_scan_new_for_table(table, request, NULL, &scan, &error) == WEIR_STATUS_OK);
  CHECK(weir_scan_stream(scan, &stream, &error) == WEIR_STATUS_OK);
  CHECK(stream.get_next(&stream, &batch) == 0 && batch.length > 0);
  for (int64_t column = 0; column < batch.n_children; column++) {
    const struct ArrowArray *strings = batch.children[column];
    const int32_t *views = strings->buffers[1];
    const int64_t *sizes = strings->buffers[strings->n_buffers - 1];
    int64_t unused = 0;
    for (int64_t buffer = 0; buffer < strings->n_buffers - 3; buffer++) {
      unused += sizes[buffer];
    }
    for (int64_t row = strings->offset; row < strings->offset + strings->length; row++) {
      unused -= views[row * 4] > 12 ? views[row * 4] : 0;
    }
    CHECK(unused == 0);
  }
  batch.release(&batch);
  stream.release(&stream);
  weir_scan_free(&scan);
}

int main(int argc, char **argv) {
  CHECK(argc == 3 && weir_abi_version() == WEIR_ABI_VERSION);
  bad_arguments(argv[1]);
  table_level(argv[1]);
  task_level(argv[2]);
  storage_failures();
  strings_are_compact(argv[1]);
  return 0;
}
