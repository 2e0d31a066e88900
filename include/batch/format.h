#pragma once

/// Lists each file format's name, its file extensions, and its description in the reference. A format also
/// needs a source file that defines `make_NAME_parser` and `make_NAME_encoder`. Runs store a format's index
/// in this list, so append new formats at the end.
#define BATCH_FORMATS(FORMAT)                                      \
    FORMAT(csv, ".csv .tsv", "Delimited text.")                    \
    FORMAT(jsonl, ".jsonl .ndjson", "A JSON object on each line.") \
    FORMAT(json, ".json", "One array of JSON objects.")            \
    FORMAT(fixed, "", "Columns of fixed widths.")                  \
    FORMAT(xml, ".xml", "An element for each item.")

namespace batch {

#define BATCH_NAME(name, extensions, help) name,
enum class Format { BATCH_FORMATS(BATCH_NAME) };
#undef BATCH_NAME

}  // namespace batch
