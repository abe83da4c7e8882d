#!/usr/bin/env bash
# Usage: [SEEDS=30] [CXX=g++] test_sanitized.sh [pytest arguments]
# Runs the native code under ThreadSanitizer, then under AddressSanitizer and UBSan. This takes GCC,
# and the tests' environment in .venv-test.
set -euo pipefail
cd "$(dirname "$0")/.."
read -ra cxx <<<"${CXX:-g++}"
python=.venv-test/bin/python
src=jsparse/kernels/cpu/src

# ThreadSanitizer cannot follow XLA's own locks, so a small program stands in for XLA.
kernels=()
for file in "$src"/*.cc; do
  case $file in */handler.cc | */digest.cc) ;; *) kernels+=("$file") ;; esac
done
mkdir -p build
"${cxx[@]}" -std=c++17 -O1 -g1 -fsanitize=thread -pthread -Wno-psabi -DJSPARSE_ISA=baseline \
  -I "$src" tests/kernels/races.cc "${kernels[@]}" "$src"/loops/*.cc -o build/races
# Older versions of its runtime fail on kernels that randomise many bits of an address.
fixed_addresses=(setarch "$(uname -m)" --addr-no-randomize)
"${fixed_addresses[@]}" true 2>/dev/null || fixed_addresses=(env)
TSAN_OPTIONS=halt_on_error=1 "${fixed_addresses[@]}" build/races

"$python" -m pip install --quiet --disable-pip-version-check --no-deps --upgrade \
  --target build/sanitized -C cmake.define.JSPARSE_SANITIZE=ON -C install.strip=false .
# Python is not built with the sanitizers, so their runtime must be loaded first.
asan=$("${cxx[@]}" -print-file-name=libasan.so)
libstdcxx=$("${cxx[@]}" -print-file-name=libstdc++.so)
LD_PRELOAD="$asan $libstdcxx" ASAN_OPTIONS=detect_leaks=0 \
  JSPARSE_TESTS_NEED_NATIVE=1 JSPARSE_TESTS_SEEDS=${SEEDS:-30} \
  JSPARSE_CPU_LIBRARY=$PWD/build/sanitized/jsparse/kernels/cpu/libjsparse_cpu.so \
  "$python" -m pytest -q -n auto --maxprocesses 8 --capture=sys -k "not pallas and not xla" \
  --tier=exhaustive tests/kernels tests/core/test_large_constants.py "$@"
