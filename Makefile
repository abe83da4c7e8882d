# Each target makes its own virtual environment, and rebuilds the kernels when they change.
PYTHON ?= python3
SEEDS ?= 30
TIER := default
SOURCES := pyproject.toml CMakeLists.txt $(shell find jsparse/kernels/cpu/src -type f)
CUDA := $(shell ptxas --version 2>/dev/null | sed -n 's/.*release \([0-9]*\).*/\1/p')
GPU_CHECKS := check-gpu check-gpu-execute check-gpu-compile check-gpu-counts

.PHONY: test test-extended test-exhaustive test-sanitized test-matrix test-newest lint snapshots check-install $(GPU_CHECKS) demo benchmark clean
.PRECIOUS: .venv-%/installed

# The commands below import the source tree, which takes its compiled kernels from this install.
.venv-%/installed: $(SOURCES)
	test -x .venv-$*/bin/python || $(PYTHON) -m venv .venv-$*
	.venv-$*/bin/python -m pip install --quiet --disable-pip-version-check ".[$*]"
	touch $@

lint: .venv-test/installed
	.venv-test/bin/ruff check .
	.venv-test/bin/ruff format --check .
	.venv-test/bin/mypy

test: lint
	.venv-test/bin/python -m pytest -q -n auto --maxprocesses 8 --tier=$(TIER) $(ARGS)

test-extended: TIER := extended
test-exhaustive: TIER := exhaustive
test-extended test-exhaustive: test

test-sanitized: .venv-test/installed
	SEEDS=$(SEEDS) CXX="$(CXX)" scripts/test_sanitized.sh $(ARGS)

test-matrix:
	scripts/test_with_jax.sh 3.11 0.10.2 $(ARGS)
	scripts/test_with_jax.sh 3.12 0.11.2 $(ARGS)
	scripts/test_with_jax.sh 3.13 0.12.1 $(ARGS)
	scripts/test_with_jax.sh 3.12 newest $(ARGS)

# These tests depend most on JAX's version, so they run in a higher tier than the rest.
NEWEST_EXTENDED := core/test_large_constants.py integration/test_devices.py \
  kernels/test_mosaic_kernels.py

# A missing Python 3.12 is no failure.
test-newest:
	scripts/test_with_jax.sh 3.12 newest $(NEWEST_EXTENDED:%=--tier=extended:tests/%) $(ARGS) \
	  || test $$? = 77

check-install:
	PYTHON=$(PYTHON) scripts/check_install.sh

snapshots: .venv-test/installed
	.venv-test/bin/python -m pytest -q --update-snapshots \
	  tests/integration/test_snapshots.py tests/integration/test_docstrings.py

# Compiling for a GPU needs ptxas and JAX's CUDA plugin, which is kept apart from the tests' JAX.
.venv-test/cuda/installed: .venv-test/installed
	version=$$(.venv-test/bin/python -c 'import jax; print(jax.__version__)') && \
	.venv-test/bin/python -m pip install --quiet --disable-pip-version-check --no-deps --upgrade \
	  --target $(@D) jax-cuda$(CUDA)-plugin==$$version jax-cuda$(CUDA)-pjrt==$$version
	touch $@

# Only jax 0.10.2 dumps Triton's PTX, and only later versions compile Mosaic GPU for Ampere.
TEST_JAX := JAX_PLATFORMS=cpu PYTHONPATH=.venv-test/cuda .venv-test/bin/python
NEWEST_JAX := scripts/with_newest_cuda_jax.sh $(CUDA)
# Triton's kernels walk a long row in one block, which is slow to execute. These reach them all.
QUICK_PROBLEMS := "product of" "product 100" "product 8" "softmax of" "softmax 8" \
  "attention by rows 32" "attention by blocks 64" "convolution 32" "convolution, depthwise"

ifeq ($(CUDA),)
$(GPU_CHECKS):
	@echo "Skipped $@: no CUDA toolkit (ptxas) is on PATH."
else
$(GPU_CHECKS): .venv-test/cuda/installed

check-gpu:
	$(TEST_JAX) -m pytest -q tests/gpu_checks/test_harness.py
	$(TEST_JAX) -m gpu_checks.execute --dialects triton --rotate --only $(QUICK_PROBLEMS)
	$(NEWEST_JAX) -m gpu_checks.execute --dialects mosaic --rotate
	$(NEWEST_JAX) -m gpu_checks.counts --dialects mosaic
	$(NEWEST_JAX) -m gpu_checks.compile --dialects mosaic --cards L4 --only steps
	$(TEST_JAX) -m gpu_checks.lean
	$(NEWEST_JAX) -m gpu_checks.lean --mosaic --only "GCN step, frozen"

check-gpu-execute check-gpu-compile: ARGS = --candidates
check-gpu-execute check-gpu-compile: check-gpu-%:
	$(TEST_JAX) -m gpu_checks.$* --dialects triton $(ARGS)
	$(NEWEST_JAX) -m gpu_checks.$* --dialects mosaic $(ARGS)

check-gpu-counts:
	$(TEST_JAX) -m gpu_checks.counts $(ARGS)
endif

demo: .venv-examples/installed
	PYTHONPATH=. .venv-examples/bin/python examples/gcn.py $(ARGS)

benchmark: .venv-benchmarks/installed
	.venv-benchmarks/bin/python -m benchmarks $(ARGS)

clean:
	rm -rf .venv-* build dist
