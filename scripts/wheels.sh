#!/usr/bin/env bash
# Builds both wheels into dist/, each with the libraries that manylinux does not promise. PYTHON picks their Python.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$PWD/build/wheels

rm -rf "$work/plain"
"${PYTHON:-.venv/bin/python}" -m venv --clear "$work/tools"
export PATH=$work/tools/bin:$PATH PIP_DISABLE_PIP_VERSION_CHECK=1
pip install --quiet auditwheel patchelf
pip wheel --no-deps --wheel-dir "$work/plain" --config-settings "build-dir=$work/full" .
pip wheel --no-deps --wheel-dir "$work/plain" --config-settings "build-dir=$work/runtime" packaging/runtime/
auditwheel repair --wheel-dir dist "$work"/plain/*.whl
