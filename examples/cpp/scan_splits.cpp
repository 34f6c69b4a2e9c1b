// A host with its own log and its own storage. It feeds one file in two splits, with a deletion
// vector for rows 0 and 9, and prints each row's position and city: scan_splits DATA_FILE

#include <cerrno>
#include <fstream>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <string_view>
#include <vector>

#include <weir.h>

namespace {

constexpr char kMetadata[] = R"({"partitionColumns": [], "configuration": {}, "schemaString":
  "{\"type\": \"struct\", \"fields\": [{\"name\": \"city\", \"type\": \"string\"}]}"})";
constexpr char kRequest[] = R"({"version": 1, "strings": "offsets",
  "scan": {"columns": ["_metadata.row_index", "city"], "where": "city < 'P'"}})";
constexpr uint8_t kRows0And9[] = {0xd1, 0xd3, 0x39, 0x64, 1,    0,    0, 0, 0, 0, 0, 0,
                                  0,    0,    0,    0,    0x3a, 0x30, 0, 0, 1, 0, 0, 0,
                                  0,    0,    1,    0,    16,   0,    0, 0, 0, 0, 9, 0};

struct Splits {
  const char *file;
  std::vector<uint64_t> ends{0, 100, UINT64_MAX};
  size_t given = 0;
};

int NextSplit(void *context, WeirSplit *split) noexcept {
  auto &splits = *static_cast<Splits *>(context);
  if (++splits.given < splits.ends.size()) {
    split->location = splits.file;
    split->start = splits.ends[splits.given - 1];
    split->length = splits.ends[splits.given] - split->start;
    split->drop = WEIR_DROP_IF_CONTAINED;
    split->deletion_vector = kRows0And9;
    split->deletion_vector_length = sizeof kRows0And9;
    split->cardinality = 2;
  }
  return 0;
}

int Open(void *, const char *location, void **file, uint64_t *size) noexcept {
  auto stream = std::make_unique<std::ifstream>(location, std::ios::binary | std::ios::ate);
  if (!*stream) {
    return ENOENT;
  }
  *size = static_cast<uint64_t>(stream->tellg());
  *file = stream.release();
  return 0;
}

int Read(void *, void *file, uint64_t offset, uint8_t *buffer, size_t length) noexcept {
  auto &stream = static_cast<std::ifstream *>(file)->seekg(static_cast<std::streamoff>(offset));
  return stream.read(reinterpret_cast<char *>(buffer), static_cast<std::streamsize>(length)) ? 0
                                                                                             : EIO;
}

void Close(void *, void *file) noexcept { delete static_cast<std::ifstream *>(file); }

// Releases an Arrow structure as it goes out of scope.
template <typename T> struct Released : T {
  Released() : T{} {}
  Released(const Released &) = delete;
  ~Released() {
    if (this->release != nullptr) {
      this->release(this);
    }
  }
};

void Print(const ArrowArray &batch) {
  const ArrowArray &positions = *batch.children[0], &cities = *batch.children[1];
  const auto *offsets = static_cast<const int32_t *>(cities.buffers[1]) + cities.offset;
  const auto *text = static_cast<const char *>(cities.buffers[2]);
  for (int64_t row = 0; row < batch.length; row++) {
    std::cout << static_cast<const int64_t *>(positions.buffers[1])[positions.offset + row] << ':'
              << std::string_view(text + offsets[row],
                                  static_cast<size_t>(offsets[row + 1] - offsets[row]))
              << ' ';
  }
}

void Scan(const char *file) {
  Splits splits{file};
  const WeirSplitSource source{&splits, NextSplit};
  const WeirStorage storage{nullptr, Open, nullptr, Read, Close};
  WeirScan *scan = nullptr;
  WeirError *error = nullptr;
  Released<ArrowArrayStream> stream;
  if (weir_scan_new_for_splits(kMetadata, kRequest, &source, &storage, &scan, &error) ==
      WEIR_STATUS_OK) {
    weir_scan_stream(scan, &stream, &error);
  }
  weir_scan_free(&scan);
  if (error != nullptr) {
    const std::runtime_error failure(weir_error_message(error));
    weir_error_free(&error);
    throw failure;
  }
  for (;;) {
    Released<ArrowArray> batch;
    if (stream.get_next(&stream, &batch) != 0) {
      throw std::runtime_error(stream.get_last_error(&stream));
    }
    if (batch.release == nullptr) {
      return;
    }
    Print(batch);
  }
}

} // namespace

int main(int argc, char **argv) {
  try {
    Scan(argc == 2 ? argv[1] : throw std::runtime_error("usage: scan_splits DATA_FILE"));
    std::cout << '\n';
    return 0;
  } catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
