// Transposes compressed rows, by a counting sort of the entries by column.
#pragma once

#include "pool.h"
#include "rows.h"

namespace jsparse {

// Writes the transpose's offsets and columns, and the entry that each comes from. Entries that are
// out of range are left out, and what follows the last column's entries is unspecified.
void TransposeRows(const Rows& rows, int32_t* offsets, int32_t* cols, int32_t* source,
                   const Pool& pool);

}  // namespace jsparse
