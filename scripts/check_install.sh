#!/usr/bin/env bash
# Installs the committed tree in three ways, each in a clean environment outside the checkout,
# and runs a training step in each.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH

cat > step.py <<'PYTHON'
import pathlib, sys
import jax, jax.numpy as jnp, jsparse

package = pathlib.Path(jsparse.__file__).parent
assert "site-packages" in package.parts and (package / "py.typed").exists()
weight, x = jsparse.to_sparse_csr(jnp.eye(2)).freeze(), jnp.array([3.0, 4.0])
loss = lambda weight, x: (weight @ x).sum()
step = jax.jit(lambda weight, x: weight - 0.5 * jax.grad(loss)(weight, x))
assert step(weight, x).values().tolist() == [-0.5, -1.0]
(decision,) = jsparse.tuning.explain(step, weight, x)
assert decision.kernel == sys.argv[1], decision
PYTHON

check() {  # A name, the kernel that must run, and what to install.
  "${PYTHON:-python3}" -m venv "$1"
  "$1/bin/python" -m pip install --quiet --disable-pip-version-check --no-cache-dir "$3"
  "$1/bin/python" step.py "$2"
  echo "$1: a training step ran on $2"
}

git clone --quiet "$root" source
"${PYTHON:-python3}" -m venv builder
builder/bin/python -m pip install --quiet --disable-pip-version-check build
builder/bin/python -m build --outdir dist source > build.log || { cat build.log; exit 1; }
check wheel-from-sdist native dist/*.whl
check git native "git+file://$root"
CXX=/nonexistent check no-compiler xla dist/*.tar.gz
