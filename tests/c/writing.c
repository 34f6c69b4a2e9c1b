/* What weir.h promises about the commands that write. It changes the table that it is given. */

#include <errno.h>
#include <pthread.h>

#include "checks.h"

#define DELETE(condition) "{\"version\": 1, \"delete\": {\"where\": \"" condition "\"}}"

static const char UPDATE[] =
    "{\"version\": 1, \"update\": {\"set\": [\"id = -id\"], \"where\": \"id < 1004\"}}";
static const char PROTOCOL[] =
    "{\"minReaderVersion\": 3, \"minWriterVersion\": 7, \"writerFeatures\": [\"deletionVectors\"]}";
static const char METADATA[] =
    "{\"configuration\": {\"delta.enableDeletionVectors\": \"true\"}, \"schemaString\": "
    "\"{\\\"fields\\\": [{\\\"name\\\": \\\"id\\\", \\\"type\\\": \\\"long\\\"}]}\"}";

static WeirWrite *planned(const char *table, const char *request) {
  WeirWrite *write = NULL;
  CHECK(weir_write_new_for_table(table, request, NULL, &write, &error) == WEIR_STATUS_OK);
  return write;
}

static int gives(WeirWrite *write, const char *some, const char *more) {
  char *result = NULL;
  CHECK(weir_write_run(write, &result, &error) == WEIR_STATUS_OK);
  const int found = strstr(result, some) != NULL && strstr(result, more) != NULL;
  weir_string_free(&result);
  REFUSED(weir_write_run(write, &result, &error), WEIR_STATUS_BAD_ARGUMENT, "run already");
  weir_write_free(&write);
  return found && write == NULL;
}

static void fails(WeirWrite *write, WeirStatus status, const char *words) {
  char *result = NULL;
  REFUSED(weir_write_run(write, &result, &error), status, words);
  CHECK(result == NULL);
  weir_write_free(&write);
}

static void table_level(const char *table) {
  WeirWrite *write = NULL;
  const WeirStatus bad = WEIR_STATUS_BAD_ARGUMENT;
  REFUSED(weir_write_new_for_table(table, "{\"version\": 1, \"scan\": {}}", NULL, &write, &error),
          bad, "not a command that writes");
  REFUSED(weir_write_new_for_table(table, UPDATE, "{\"version\": 1}", &write, &error), bad,
          "latest");
  REFUSED(weir_write_new_for_table(table, "{\"version\": 1, \"delete\": {}}", NULL, &write, &error),
          WEIR_STATUS_FAILED, "`all`");
  CHECK(weir_write_run(NULL, NULL, NULL) == bad && write == NULL);
  weir_write_cancel(NULL);
  weir_write_free(NULL);

  fails(planned(table, DELETE("1 div (id - 1001) = 1")), WEIR_STATUS_FAILED, "DIVIDE_BY_ZERO");
  write = planned(table, UPDATE);
  weir_write_cancel(write);
  fails(write, WEIR_STATUS_FAILED, "cancelled");

  write = planned(table, DELETE("id = 1003"));
  CHECK(gives(planned(table, UPDATE), "\"version\":3", "\"numUpdatedRows\":2"));
  fails(write, WEIR_STATUS_CONFLICT, "ConcurrentAppendException");
  CHECK(gives(planned(table, DELETE("id < 0")), "\"version\":4", "\"numDeletedRows\":2"));
  CHECK(gives(planned(table, DELETE("id < 0")), "\"version\":null", "\"numDeletedRows\":0"));
}

/* The table's own data file is the batch, and then its changes are read and its keys counted. */
static void history(const char *table, const char *file) {
  char target[4096], request[4096 + 200];
  snprintf(target, sizeof target, "%s/_history", table);
  snprintf(request, sizeof request,
           "{\"version\": 1, \"autocdc\": {\"source\": \"%s\", \"scd\": 2, "
           "\"keys\": [\"city\"], \"sequence_by\": \"id\"}}",
           file);
  CHECK(gives(planned(target, request), "\"version\":0", "\"numTargetRowsInserted\":12"));

  WeirScan *scan = NULL;
  struct ArrowArrayStream stream;
  struct ArrowArray array;
  const char *changes = "{\"version\": 1, \"changes\": {\"from_version\": 0}}";
  CHECK(weir_scan_new_for_table(target, changes, NULL, &scan, &error) == WEIR_STATUS_OK);
  CHECK(weir_scan_stream(scan, &stream, &error) == WEIR_STATUS_OK);
  CHECK(stream.get_next(&stream, &array) == 0 && array.length == 12 && array.n_children == 11);
  array.release(&array);
  stream.release(&stream);
  weir_scan_free(&scan);

  char *of_table = NULL, *of_stream = NULL;
  const char *skew = "{\"version\": 1, \"skew\": {\"by\": [\"city\"], \"top\": 1}}";
  const char *all = "{\"version\": 1, \"strings\": \"offsets\", \"scan\": {}}";
  CHECK(weir_skew_of_table(target, skew, NULL, &of_table, &error) == WEIR_STATUS_OK);
  CHECK(strstr(of_table, "[{\"key\":[\"Lisbon\"],\"lower\":3,\"upper\":3}]") != NULL);
  CHECK(weir_scan_new_for_table(target, all, NULL, &scan, &error) == WEIR_STATUS_OK);
  CHECK(weir_scan_stream(scan, &stream, &error) == WEIR_STATUS_OK);
  CHECK(weir_skew_of_stream(&stream, skew, &of_stream, &error) == WEIR_STATUS_OK);
  CHECK(strcmp(of_table, of_stream) == 0 && stream.release == NULL);
  weir_string_free(&of_table);
  weir_string_free(&of_stream);
  weir_scan_free(&scan);
}

static int64_t rows_to_the_end(WeirScan *scan) {
  struct ArrowArrayStream stream;
  struct ArrowArray array;
  int64_t rows = 0;
  CHECK(weir_scan_stream(scan, &stream, &error) == WEIR_STATUS_OK);
  for (;;) {
    CHECK(stream.get_next(&stream, &array) == 0);
    if (array.release == NULL) {
      stream.release(&stream);
      return rows;
    }
    rows += array.length;
    array.release(&array);
  }
}

/* On the target that `history` made, a cursor reads the rows, their erasure, and then nothing. */
static void upkeep(const char *table, const char *file) {
  char target[4096], changes[4096 + 100], forget[4096 + 100];
  snprintf(target, sizeof target, "%s/_history", table);
  snprintf(changes, sizeof changes, "{\"version\": 1, \"changes\": {\"cursor\": \"%s/_cursor\"}}",
           table);
  snprintf(forget, sizeof forget, "{\"version\": 1, \"forget\": {\"keys_from\": \"%s\"}}", file);
  for (uint64_t run = 0; run < 3; run++) {
    WeirScan *scan = NULL;
    uint64_t version = 99;
    CHECK(weir_scan_new_for_table(target, changes, NULL, &scan, &error) == WEIR_STATUS_OK);
    REFUSED(weir_scan_advance_cursor(scan, &version, &error), WEIR_STATUS_BAD_ARGUMENT,
            "not ended");
    CHECK(rows_to_the_end(scan) == (run < 2 ? 12 : 0));
    CHECK(weir_scan_advance_cursor(scan, &version, &error) == WEIR_STATUS_OK &&
          version == (run > 0));
    weir_scan_free(&scan);
    if (run == 0) {
      CHECK(gives(planned(target, forget), "\"version\":1", "\"numKeysUnmatched\":0"));
    }
  }
  CHECK(gives(planned(table, "{\"version\": 1, \"optimize\": {\"purge\": true}}"), "\"version\":5",
              "\"numAddedFiles\":1"));
  CHECK(gives(planned(table, "{\"version\": 1, \"vacuum\": {}}"), "\"version\":null",
              "\"numDeletedFiles\":0"));
}

/* The stream has the 12 rows of the table's first version, and the new table has the key of one. */
static void upsert(const char *table) {
  char copy[4096];
  snprintf(copy, sizeof copy, "%s/_merged", table);
  const char *create = "{\"version\": 1, \"create\": {\"schema\": \"id bigint\"}}";
  const char *first = "{\"version\": 1, \"scan\": {\"limit\": 1}}";
  const char *all = "{\"version\": 1, \"scan\": {}}";
  CHECK(gives(planned(copy, create), "\"version\":0", "metrics"));
  for (int run = 0; run < 2; run++) {
    WeirScan *scan = NULL;
    WeirWrite *write = NULL;
    struct ArrowArrayStream stream;
    CHECK(weir_scan_new_for_table(table, run ? all : first, "{\"version\": 0}", &scan, &error) ==
          WEIR_STATUS_OK);
    CHECK(weir_scan_stream(scan, &stream, &error) == WEIR_STATUS_OK);
    CHECK(weir_write_new_for_stream(copy, &stream,
                                    "{\"version\": 1, \"merge\": {\"keys\": [\"id\"]}}", NULL,
                                    &write, &error) == WEIR_STATUS_OK);
    CHECK(run ? gives(write, "\"numTargetRowsInserted\":11,", "\"numTargetRowsUpdated\":1,")
              : gives(write, "\"numTargetRowsInserted\":1,", "\"numTargetRowsUpdated\":0,"));
    weir_scan_free(&scan);
  }
}

/* A new table takes the rows of a stream, and is altered and restored. */
static void lifecycle(const char *table) {
  char copy[4096], *commits = NULL;
  snprintf(copy, sizeof copy, "%s/_copy", table);
  const char *create = "{\"version\": 1, \"create\": {\"schema\": \"id bigint, city string\"}}";
  CHECK(gives(planned(copy, create), "\"version\":0", "\"metrics\":{}"));

  const char *append = "{\"version\": 1, \"write\": {\"mode\": \"append\"}}";
  const char *evolve = "{\"version\": 1, \"write\": {\"mode\": \"append\", \"evolve\": true}}";
  for (int evolves = 0; evolves < 2; evolves++) {
    WeirScan *scan = NULL;
    WeirWrite *write = NULL;
    struct ArrowArrayStream stream;
    CHECK(weir_scan_new_for_table(table, "{\"version\": 1, \"scan\": {}}", "{\"version\": 0}",
                                  &scan, &error) == WEIR_STATUS_OK);
    CHECK(weir_scan_stream(scan, &stream, &error) == WEIR_STATUS_OK);
    if (evolves) {
      CHECK(weir_write_new_for_stream(copy, &stream, evolve, NULL, &write, &error) ==
            WEIR_STATUS_OK);
      CHECK(gives(write, "\"version\":1", "\"numOutputRows\":12"));
    } else {
      REFUSED(weir_write_new_for_stream(copy, &stream, append, NULL, &write, &error),
              WEIR_STATUS_FAILED, "`evolve`");
    }
    CHECK(stream.release == NULL);
    weir_scan_free(&scan);
  }
  CHECK(gives(planned(copy, "{\"version\": 1, \"alter\": {\"set\": {\"a\": \"b\"}}}"),
              "\"version\":2", "metrics"));
  CHECK(gives(planned(copy, "{\"version\": 1, \"restore\": {\"version\": 0}}"), "\"version\":3",
              "\"numRemovedFiles\":1"));
  CHECK(weir_history_of_table(copy, "{\"version\": 1, \"history\": {\"limit\": 1}}", NULL, &commits,
                              &error) == WEIR_STATUS_OK);
  CHECK(strstr(commits, "\"deleted\":12") != NULL && strstr(commits, "WRITE") == NULL);
  weir_string_free(&commits);
}

/* Feeds one split, and counts what becomes of the files that it is asked to write. */
struct Host {
  WeirSplit split;
  int write_result;
  int created, finished, aborted;
};

static int next_split(void *context, WeirSplit *split) {
  struct Host *host = context;
  *split = host->split;
  memset(&host->split, 0, sizeof host->split);
  return 0;
}

static int create(void *context, const char *location, void **file) {
  CHECK(strncmp(location, "store/t/", 8) == 0);
  ((struct Host *)context)->created++;
  *file = malloc(1);
  return 0;
}

static int append(void *context, void *file, const uint8_t *bytes, size_t length) {
  CHECK(file != NULL && bytes != NULL && length > 0);
  return ((struct Host *)context)->write_result;
}

static int finish(void *context, void *file) {
  ((struct Host *)context)->finished++;
  free(file);
  return 0;
}

static void abandon(void *context, void *file) {
  ((struct Host *)context)->aborted++;
  free(file);
}

static WeirWrite *task(struct Host *host, const char *request) {
  const WeirSplitSource splits = {host, next_split};
  const WeirOutput output = {host, create, append, finish, abandon};
  WeirWrite *write = NULL;
  CHECK(weir_write_new_for_splits("store/t", PROTOCOL, METADATA, request, &splits, NULL, &output,
                                  &write, &error) == WEIR_STATUS_OK);
  return write;
}

static void task_level(const char *file) {
  const WeirSplit split = {file,           0,    UINT64_MAX, "{\"path\": \"a\", \"size\": 1}",
                           WEIR_DROP_NONE, NULL, 0,          0};
  const struct Host good = {split, 0, 0, 0, 0};
  struct Host host = good;
  CHECK(gives(task(&host, UPDATE), "{\"remove\":{\"path\":\"a\"", "\"cardinality\":3"));
  CHECK(host.created == 2 && host.finished == 2 && host.aborted == 0);
  host = good;
  CHECK(gives(task(&host, DELETE("true")), "{\"remove\":{\"path\":\"a\"", "\"numRemovedFiles\":1"));
  CHECK(host.created == 0);
  host = good, host.write_result = ENOSPC;
  fails(task(&host, UPDATE), WEIR_STATUS_FAILED, "No space");
  CHECK(host.created == 1 && host.finished == 0 && host.aborted == 1);
  host = good, host.split.length = 100;
  fails(task(&host, UPDATE), WEIR_STATUS_FAILED, "whole file");
  host = good, host.split.add = NULL;
  fails(task(&host, UPDATE), WEIR_STATUS_FAILED, "`split->add` is NULL");
}

enum { REQUESTS = 8, CANCELLED = 3 };

struct Running {
  WeirWrite *write;
  WeirStatus status;
  char *result;
};

static void *run(void *argument) {
  struct Running *running = argument;
  WeirError *failure = NULL;
  running->status = weir_write_run(running->write, &running->result, &failure);
  weir_error_free(&failure);
  return NULL;
}

static void one_of_many_is_cancelled(const char *table) {
  struct Running all[REQUESTS] = {0};
  pthread_t threads[REQUESTS];
  char copy[4096], request[4200];
  snprintf(request, sizeof request, "{\"version\": 1, \"write\": {\"source\": \"%s\"}}", table);
  for (int number = 0; number < REQUESTS; number++) {
    snprintf(copy, sizeof copy, "%s/_copy%d", table, number);
    all[number].write = planned(copy, request);
  }
  for (int number = 0; number < REQUESTS; number++) {
    if (number == CANCELLED)
      weir_write_cancel(all[number].write);
    CHECK(pthread_create(&threads[number], NULL, run, &all[number]) == 0);
  }
  for (int number = 0; number < REQUESTS; number++) {
    CHECK(pthread_join(threads[number], NULL) == 0);
    CHECK(all[number].status == (number == CANCELLED ? WEIR_STATUS_FAILED : WEIR_STATUS_OK));
    CHECK(number == CANCELLED || strstr(all[number].result, "\"version\":0") != NULL);
    weir_string_free(&all[number].result);
    weir_write_free(&all[number].write);
  }
}

int main(int argc, char **argv) {
  CHECK(argc == 3);
  table_level(argv[1]);
  history(argv[1], argv[2]);
  upkeep(argv[1], argv[2]);
  lifecycle(argv[1]);
  upsert(argv[1]);
  one_of_many_is_cancelled(argv[1]);
  task_level(argv[2]);
  return 0;
}
