#!/usr/bin/env bash
# Builds both wheels into dist/, each with the libraries that manylinux does not promise.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

.venv/bin/python -m venv "$work/tools"
export PATH=$work/tools/bin:$PATH
pip install --quiet --disable-pip-version-check auditwheel patchelf
for project in . packaging/runtime; do
  pip wheel --disable-pip-version-check --no-deps --wheel-dir "$work/plain" "./$project" "$@"
done
auditwheel repair --wheel-dir dist "$work"/plain/*.whl
