#!/usr/bin/env bash
# Runs every linter, even after one fails. With --fix, reformats the code instead.
set -uo pipefail
cd "$(dirname "$0")/.." || exit

mapfile -t sources < <(git ls-files --cached --others --exclude-standard '*.c' '*.cpp' '*.h')

if [[ ${1:-} == --fix ]]; then
  clang-format-22 -i "${sources[@]}" && .venv/bin/ruff format && .venv/bin/ruff check --fix
  exit
fi

status=0
check() {
  echo "== $1"
  "${@:2}" || status=1
}
check clang-format clang-format-22 --dry-run --Werror "${sources[@]}"
check "ruff format" .venv/bin/ruff format --check
check "ruff check" .venv/bin/ruff check
check mypy .venv/bin/mypy
# The TensorRT plug-in can be parsed only where the build has found NVIDIA's headers.
skipped='\.h$'
grep -q engines/TensorRt.cpp build/compile_commands.json || skipped+='|engines/TensorRt\.cpp$'
# So can these two only where it has found ONNX Runtime's.
grep -q provider/CheckAbi.cpp build/compile_commands.json || skipped+='|provider/(CheckAbi\.cpp|encode_tokens\.c)$'
check clang-tidy xargs -d '\n' -n 1 -P "$(nproc)" clang-tidy-22 --load build/lib/own_code_only.so -p build --quiet \
  < <(printf '%s\n' "${sources[@]}" | grep -Ev "$skipped")
exit $status
