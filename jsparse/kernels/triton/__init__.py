"""Kernels in Pallas's Triton dialect, which jax 0.12.2 removed."""
