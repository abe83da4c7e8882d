// A schedule is a pattern, or its transpose, laid out once for all of its products.
//
// A task has a run of rows, in groups of one length. Loops over a group can therefore take several
// rows at once, and the processor foresees where each ends. Columns are stored in the order in which
// they are read. Only inspect.cc writes schedules, and it checks each index, so the loops check none.
//
// Neighbouring rows with the same columns, such as those of a mesh's node or of a block of weights,
// form a tile. Its columns are listed once, and each dense row is read once for all of its rows.
//
// Loops that are compiled per instruction set include this, so the rule of rows.h holds here too.
#pragma once

#include "loops.h"

namespace jsparse {

// Exported programs hold schedules, so a new layout takes a new number, and those of earlier
// releases must still be read. No release wrote number 1.
constexpr int32_t kScheduleVersion = 2;

// The last list goes on this far past its end, for loops that prefetch.
constexpr int64_t kScheduleSlack = 128;

constexpr int kTallestTile = 4;

struct RowGroup {
  int32_t length, count;
};

// A schedule is one buffer of 32-bit words: this, and then the lists in the order of `Schedule`.
struct ScheduleHeader {
  int32_t version, n_rows, n_cols, capacity, is_transposed, n_tasks, n_groups, n_entries;
  int32_t n_listed_cols;

  JSPARSE_INLINE bool HasShortColumns() const { return n_cols <= 1 << 16; }
  JSPARSE_INLINE int64_t Places() const { return is_transposed ? n_entries : n_rows; }
};

// Where a task begins in each list, and the height of all its tiles. One more follows the last.
struct ScheduleTask {
  int32_t group, row, entry, col, height, is_local;
};

struct Schedule {
  const ScheduleHeader* header;
  const ScheduleTask* tasks;
  const RowGroup* groups;
  const int32_t* rows;
  const int32_t* places;  // Among the values: of each row's first entry, or if transposed of each.
  const void* cols;

  JSPARSE_INLINE explicit Schedule(const ScheduleHeader* start)
      : header(start), tasks(reinterpret_cast<const ScheduleTask*>(header + 1)),
        groups(reinterpret_cast<const RowGroup*>(tasks + header->n_tasks + 1)),
        rows(reinterpret_cast<const int32_t*>(groups + header->n_groups)),
        places(rows + header->n_rows), cols(places + header->Places()) {}

  JSPARSE_INLINE static int64_t Words(const ScheduleHeader& h) {
    const int64_t bytes = sizeof h + (h.n_tasks + 1) * sizeof *tasks + h.n_groups * sizeof *groups;
    const int64_t n_cols = h.n_listed_cols + kScheduleSlack;
    return bytes / 4 + h.n_rows + h.Places() + (h.HasShortColumns() ? (n_cols + 1) / 2 : n_cols);
  }
};

// One task of a product, all of floats or all of doubles. It does not read the job's rows.
using ScheduledLoop = void (*)(const Spmm&, const Schedule&, int64_t task);

// That of the instruction set in use.
ScheduledLoop ActiveScheduledLoop(Dtype dtype);

}  // namespace jsparse
