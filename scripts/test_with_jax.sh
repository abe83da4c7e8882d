#!/usr/bin/env bash
# Usage: test_with_jax.sh PYTHON_VERSION JAX_VERSION [pytest arguments]
# JAX_VERSION may be "newest", which leaves Flax out, since Flax may not import on it yet.
# Exits with 77 if that Python is not installed.
set -euo pipefail
cd "$(dirname "$0")/.."
version=$1 jax=$2
shift 2

if ! python=$(scripts/find_python.sh "$version"); then
  echo "Skipped the tests on jax $jax: Python $version is not installed."
  exit 77
fi
if [ "$jax" = newest ]; then
  packages=(--upgrade ".[test-without-flax]" jax jaxlib)
else
  packages=(".[test]" "jax==$jax" "jaxlib==$jax")
fi
environment=".venv-python-$version-jax-$jax"
"$python" -m venv "$environment"
"$environment/bin/python" -m pip install --quiet --disable-pip-version-check "${packages[@]}"
"$environment/bin/python" -c 'import jax; print("Testing on jax", jax.__version__)'
"$environment/bin/python" -m pytest -q -n auto --maxprocesses 8 "$@"
