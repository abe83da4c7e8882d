// Chooses at run time which build of the inner loops to use.
#include <atomic>
#include <string>
#include <vector>

#include "dropout_loops.h"
#include "head_loops.h"
#include "loops.h"
#include "schedule.h"
#include "window_loops.h"

namespace jsparse {

// One table for each source file in loops/.
#define JSPARSE_DECLARE_TABLES(isa)              \
  namespace isa {                                \
  extern const Loops kLoops;                     \
  extern const WindowLoops kWindowLoops;         \
  extern const DropoutLoops kDropoutLoops;       \
  extern const HeadLoops kHeadLoops;             \
  extern const ScheduledLoop kScheduledLoops[2]; \
  }
#define JSPARSE_TABLES(isa)                                                         \
  {#isa, &isa::kLoops, &isa::kWindowLoops, &isa::kDropoutLoops, &isa::kHeadLoops, \
   isa::kScheduledLoops}

JSPARSE_DECLARE_TABLES(baseline)
JSPARSE_DECLARE_TABLES(avx2)
JSPARSE_DECLARE_TABLES(avx512)

namespace {

struct InstructionSet {
  std::string name;
  const Loops* loops;
  const WindowLoops* window_loops;
  const DropoutLoops* dropout_loops;
  const HeadLoops* head_loops;
  const ScheduledLoop* scheduled_loops;
};

// Those that this processor runs, the fastest last.
const std::vector<InstructionSet>& Supported() {
  static const std::vector<InstructionSet> supported = [] {
    std::vector<InstructionSet> sets{JSPARSE_TABLES(baseline)};
#ifdef JSPARSE_X86
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return sets;
    sets.push_back(JSPARSE_TABLES(avx2));
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
      sets.push_back(JSPARSE_TABLES(avx512));
    }
#endif
    return sets;
  }();
  return supported;
}

std::atomic<const InstructionSet*>& Active() {
  static std::atomic<const InstructionSet*> active{&Supported().back()};
  return active;
}

}  // namespace

const Loops& ActiveLoops() { return *Active().load()->loops; }
const WindowLoops& ActiveWindowLoops() { return *Active().load()->window_loops; }
const DropoutLoops& ActiveDropoutLoops() { return *Active().load()->dropout_loops; }
const HeadLoops& ActiveHeadLoops() { return *Active().load()->head_loops; }
ScheduledLoop ActiveScheduledLoop(Dtype dtype) {
  return Active().load()->scheduled_loops[dtype == Dtype::kF64];
}

}  // namespace jsparse

#pragma GCC visibility push(default)
extern "C" {

const char* jsparse_instruction_sets() {
  static const std::string names = [] {
    std::string joined;
    for (const auto& set : jsparse::Supported()) joined += set.name + " ";
    return joined;
  }();
  return names.c_str();
}

const char* jsparse_active_instruction_set() { return jsparse::Active().load()->name.c_str(); }

void jsparse_use_instruction_set(const char* name) {
  for (const auto& set : jsparse::Supported()) {
    if (set.name == name) jsparse::Active().store(&set);
  }
}

}  // extern "C"
#pragma GCC visibility pop
