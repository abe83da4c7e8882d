// The XLA FFI handler: it finds the kernel by name and runs it over any vmapped axes.
#include <map>
#include <string>
#include <string_view>

#include "kernel.h"
#include "scratch.h"
#include "xla/ffi/api/ffi.h"

namespace jsparse {
namespace {

namespace ffi = xla::ffi;
using Numbers = ffi::Span<const int64_t>;

std::map<std::string, Kernel, std::less<>>& Kernels() {
  static std::map<std::string, Kernel, std::less<>> kernels;
  return kernels;
}

Dtype ToDtype(ffi::DataType type) {
  switch (type) {
    case ffi::F32: return Dtype::kF32;
    case ffi::F64: return Dtype::kF64;
    case ffi::BF16: return Dtype::kBF16;
    case ffi::F16: return Dtype::kF16;
    case ffi::S32: return Dtype::kI32;
    default: return Dtype::kOther;
  }
}

Buffer ToBuffer(const ffi::AnyBuffer& buffer) {
  return {buffer.untyped_data(), ToDtype(buffer.element_type()),
          static_cast<int64_t>(ffi::ByteWidth(buffer.element_type())),
          buffer.dimensions().begin(), static_cast<int64_t>(buffer.dimensions().size())};
}

// Item `item` of a buffer whose leading axes each have the batch's size, or size 1.
Buffer BatchItem(const Buffer& buffer, const int64_t* batch, int64_t batch_rank, int64_t item) {
  int64_t offset = 0;
  for (int64_t axis = batch_rank - 1; axis >= 0; item /= batch[axis--]) {
    if (buffer.dim(axis) == 1) continue;
    Require(buffer.dim(axis) == batch[axis], "batch sizes disagree");
    offset += item % batch[axis] * buffer.size(axis + 1);
  }
  return {static_cast<char*>(buffer.data) + offset * buffer.item_bytes, buffer.dtype,
          buffer.item_bytes, buffer.dims + batch_rank, buffer.rank - batch_rank};
}

void RunBatched(Kernel kernel, const Call& call, int64_t batch_rank) {
  const int64_t* batch = call.out(0).dims;
  int64_t items = 1;
  for (int64_t axis = 0; axis < batch_rank; ++axis) items *= batch[axis];
  const auto run = [&](int64_t begin, int64_t end, const Pool& pool) {
    Call one{call.operands, call.results, call.attributes, pool};
    for (int64_t item = begin; item < end; ++item) {
      for (size_t i = 0; i < call.operands.size(); ++i) {
        one.operands[i] = BatchItem(call.in(i), batch, batch_rank, item);
      }
      for (size_t i = 0; i < call.results.size(); ++i) {
        one.results[i] = BatchItem(call.out(i), batch, batch_rank, item);
      }
      kernel(one);
    }
  };
  if (items < 2 * call.pool.threads()) return run(0, items, call.pool);
  call.pool.ForRange(items, 1, [&](int64_t begin, int64_t end) { run(begin, end, Pool()); });
}

ffi::Error Handle(ffi::ThreadPool threads, ffi::RemainingArgs operands, ffi::RemainingRets results,
                  std::string_view name, int64_t result_rank, Numbers attributes) {
  try {
    const auto found = Kernels().find(name);
    Require(found != Kernels().end(), "no such kernel");
    Call call;
    call.attributes.assign(attributes.begin(), attributes.end());
    call.pool = Pool(threads.num_threads(),
                     [&](std::function<void()> task) { threads.Schedule(std::move(task)); });
    for (size_t i = 0; i < operands.size(); ++i) {
      call.operands.push_back(ToBuffer(operands.get<ffi::AnyBuffer>(i).value()));
    }
    for (size_t i = 0; i < results.size(); ++i) {
      const Buffer result = ToBuffer(*results.get<ffi::AnyBuffer>(i).value());
      PreferHugePages(result.data, result.size() * result.item_bytes);
      call.results.push_back(result);
    }
    const int64_t batch_rank = call.out(0).rank - result_rank;
    Require(batch_rank >= 0, "a result has too few axes");
    if (batch_rank == 0) {
      found->second(call);
    } else {
      RunBatched(found->second, call, batch_rank);
    }
    return ffi::Error::Success();
  } catch (const std::exception& error) {
    return ffi::Error::Internal("jsparse kernel " + std::string(name) + ": " + error.what());
  }
}

XLA_FFI_DEFINE_HANDLER(kHandler, Handle,
                       ffi::Ffi::Bind()
                           .Ctx<ffi::ThreadPool>()
                           .RemainingArgs()
                           .RemainingRets()
                           .Attr<std::string_view>("kernel")
                           .Attr<int64_t>("result_rank")
                           .Attr<Numbers>("attributes"));

}  // namespace

bool RegisterKernel(const char* name, Kernel kernel) {
  return Kernels().emplace(name, kernel).second;
}

}  // namespace jsparse

#pragma GCC visibility push(default)
extern "C" {

XLA_FFI_Error* jsparse_handler(XLA_FFI_CallFrame* frame) { return jsparse::kHandler(frame); }

const char* jsparse_kernel_names() {
  static const std::string names = [] {
    std::string joined;
    for (const auto& [name, kernel] : jsparse::Kernels()) joined += name + " ";
    return joined;
  }();
  return names.c_str();
}

}  // extern "C"
#pragma GCC visibility pop
