"""The parts of `python -m gpu_checks.run`."""
