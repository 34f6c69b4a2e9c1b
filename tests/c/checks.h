/* Assertions for the C tests. A failed one ends the program. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <weir.h>

#define CHECK(condition) check(condition, #condition, __LINE__)
#define REFUSED(call, status, words) refused((call) == (status), words, __LINE__)

static WeirError *error;
static char stream_error[1000];

static void check(int holds, const char *text, int line) {
  if (!holds) {
    fprintf(stderr, "line %d: %s\n%s\n%s\n", line, text, weir_error_message(error), stream_error);
    exit(1);
  }
}

static void refused(int right_status, const char *words, int line) {
  check(right_status && strstr(weir_error_message(error), words) != NULL, words, line);
  weir_error_free(&error);
  CHECK(error == NULL);
}
