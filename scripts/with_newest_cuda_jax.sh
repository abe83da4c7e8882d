#!/usr/bin/env bash
# Usage: with_newest_cuda_jax.sh CUDA_MAJOR_VERSION [arguments of python]
# Runs Python 3.12 with the newest jax that has a CUDA plugin. It installs that on first use, and
# when pyproject.toml changes. If that Python is not installed, it says so and does nothing.
set -euo pipefail
cd "$(dirname "$0")/.."
cuda=$1
shift

environment=.venv-cuda$cuda
if [ ! "$environment/installed" -nt pyproject.toml ]; then
  if ! python=$(scripts/find_python.sh 3.12); then
    echo "Skipped \`python $*\` on the newest jax: Python 3.12 is not installed."
    exit
  fi
  "$python" -m venv "$environment"
  install=("$environment/bin/python" -m pip install --quiet --disable-pip-version-check)
  # Compiling needs none of the CUDA libraries that the plugin depends on, and no CPU kernels.
  "${install[@]}" --no-deps --upgrade "jax-cuda$cuda-plugin"
  version=$("$environment/bin/python" -c \
    "from importlib.metadata import version; print(version('jax-cuda$cuda-plugin'))")
  "${install[@]}" ".[gpu-checks]" -C cmake.define.JSPARSE_NATIVE=OFF \
    "jax==$version" "jaxlib==$version" "jax-cuda$cuda-pjrt==$version"
  touch "$environment/installed"
fi
JAX_PLATFORMS=cpu exec "$environment/bin/python" "$@"
