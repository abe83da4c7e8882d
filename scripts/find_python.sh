#!/usr/bin/env bash
# Usage: find_python.sh VERSION
# Prints the command of that Python, from PATH or from pyenv, or fails if there is none.
for python in "python$1" "${PYENV_ROOT:-$HOME/.pyenv}/versions/$1".*/bin/python; do
  if "$python" -c "" 2>/dev/null; then
    echo "$python"
    exit
  fi
done
exit 1
