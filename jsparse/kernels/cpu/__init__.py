"""Native CPU kernels: the C++ in `src/`, and its bindings through `jax.ffi`."""
