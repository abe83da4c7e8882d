"""Hand-written kernels. They take raw buffers and know nothing of arrays or autodiff."""
