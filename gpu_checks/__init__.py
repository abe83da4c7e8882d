"""Checks of the GPU kernels: `compile` needs no GPU, and `run` needs one."""
