"""Wraps a few lines of PTX in a kernel, and executes it."""

import numpy as np

from gpu_checks import ptx

# `%in` and `%out` point to this thread's word of each buffer, and `%own` to its word of shared
# memory. `%t` is the thread, and `%i` counts threads through the grid.
TEMPLATE = """
.extern .shared .align 16 .b8 shared[];
.visible .entry example(.param .u64 example_param_0, .param .u64 example_param_1)
.reqntid THREADS, 1, 1
{
  .reg .pred %p<4>;
  .reg .b16 %h<4>;
  .reg .b32 %r<20>, %t, %i, %own;
  .reg .b64 %rd<4>, %in, %out, %inputs, %outputs;
  ld.param.u64 %inputs, [example_param_0];
  ld.param.u64 %outputs, [example_param_1];
  mov.u32 %t, %tid.x;
  mad.lo.s32 %i, %ctaid.x, THREADS, %t;
  mad.wide.u32 %in, %i, 4, %inputs;
  mad.wide.u32 %out, %i, 4, %outputs;
  mov.u32 %own, shared;
  mad.lo.s32 %own, %t, 4, %own;
  BODY
  ret;
}
"""


def run(body, inputs=None, *, threads=64, blocks=1, outputs=None, **options):
    """The output, and the counts. By default the input counts up from 0, a word for each thread."""
    inputs = np.arange(threads * blocks, dtype=np.int32) if inputs is None else inputs
    output = outputs or ptx.Buffer("y", np.zeros(threads * blocks, np.int32), is_output=True)
    program = ptx.load(TEMPLATE.replace("THREADS", str(threads)).replace("BODY", body))
    options = {"shared_bytes": 4 * threads} | options
    counts = ptx.execute(program, [blocks], [ptx.Buffer("x", inputs), output], **options)
    return output.array, counts


def result_of(body, *columns, threads=32):
    """`%r0` after `body`, which finds a thread's numbers of each column in `%r1`, `%r2`, ..."""
    words = [np.resize(column, threads).view(np.uint32) for column in columns]
    loads = [f"ld.global.b32 %r{n + 1}, [%in+{4 * threads * n}];" for n in range(len(words))]
    text = "\n".join([*loads, body, "st.global.b32 [%out], %r0;"])
    return run(text, np.concatenate(words) if words else None, threads=threads)[0]
