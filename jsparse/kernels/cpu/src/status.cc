// Fails a run in which an invalid array's indices are read. A host callback could too, but a program
// that holds one can be neither cached on disk nor serialised.
#include <string>

#include "kernel.h"

namespace jsparse {
namespace {

// Any number of statuses -> 0.
void RequireValidKernel(const Call& call) {
  const int32_t* statuses = call.in(0).as<int32_t>();
  int32_t needed = 0;
  for (int64_t i = 1; i < call.in(0).size(); i += 2) {
    Require(statuses[i] == kNoError || statuses[i] > 0,
            "the array comes from bad input under jit. jsparse.check on it names the cause.");
    needed = std::max(needed, statuses[i]);
  }
  if (needed > 0) {
    const std::string count = std::to_string(needed);
    throw std::length_error("the array overflowed under jit, where an op had " + count +
                            " entries to store and less room. Give that op capacity=" + count +
                            " or more.");
  }
  std::fill_n(call.out(0).as<int32_t>(), call.out(0).size(), 0);
}

JSPARSE_KERNEL(require_valid, RequireValidKernel);

}  // namespace
}  // namespace jsparse
