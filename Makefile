# Each target makes its own virtual environment, and rebuilds the kernels when they change.
PYTHON ?= python3
SOURCES := pyproject.toml CMakeLists.txt $(shell find jsparse/kernels/cpu/src -type f)

.PHONY: test test-exhaustive lint snapshots demo benchmark clean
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
	.venv-test/bin/python -m pytest -q -n auto --maxprocesses 8 $(ARGS)

test-exhaustive: ARGS += --exhaustive
test-exhaustive: test

snapshots: .venv-test/installed
	.venv-test/bin/python -m pytest -q tests/test_snapshots.py --update-snapshots

demo: .venv-examples/installed
	PYTHONPATH=. .venv-examples/bin/python examples/gcn.py $(ARGS)

benchmark: .venv-benchmarks/installed
	.venv-benchmarks/bin/python -m benchmarks $(ARGS)

clean:
	rm -rf .venv-* build dist
