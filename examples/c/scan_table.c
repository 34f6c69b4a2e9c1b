/* Prints the ids of the large orders in a table: scan_table examples/orders */

#include <inttypes.h>
#include <stdio.h>

#include <weir.h>

static const char REQUEST[] =
    "{\"version\": 1, \"scan\": {\"columns\": [\"id\"], \"where\": \"total > 100\"}}";

static int print_ids(struct ArrowArrayStream *stream) {
  for (;;) {
    struct ArrowArray batch;
    if (stream->get_next(stream, &batch) != 0) {
      fprintf(stderr, "%s\n", stream->get_last_error(stream));
      return 1;
    }
    if (batch.release == NULL) {
      return 0;
    }
    const struct ArrowArray *column = batch.children[0];
    const int64_t *ids = column->buffers[1];
    for (int64_t row = 0; row < batch.length; row++) {
      printf("%" PRId64 " ", ids[column->offset + row]);
    }
    batch.release(&batch);
  }
}

int main(int argc, char **argv) {
  WeirScan *scan = NULL;
  WeirError *error = NULL;
  struct ArrowArrayStream stream;
  int status = 1;

  if (argc != 2) {
    fprintf(stderr, "usage: scan_table TABLE\n");
  } else if (weir_scan_new_for_table(argv[1], REQUEST, NULL, &scan, &error) != WEIR_STATUS_OK ||
             weir_scan_stream(scan, &stream, &error) != WEIR_STATUS_OK) {
    fprintf(stderr, "%s\n", weir_error_message(error));
  } else {
    status = print_ids(&stream);
    stream.release(&stream);
    printf("\n");
  }
  weir_error_free(&error);
  weir_scan_free(&scan);
  return status;
}
