#!/usr/bin/env bash
# Installs what Pliant needs and this Debian 12 lacks: system packages, then a Python environment in .venv.
# With the argument "lint", also the C++ linters.
set -euo pipefail
cd "$(dirname "$0")/.."

packages=(
  ca-certificates ccache clang-22 cmake lld-22 ninja-build python3-dev python3-venv
  liblld-22-dev libmlir-22-dev llvm-22-dev llvm-22-tools mlir-22-tools libzstd-dev zlib1g-dev
  flatbuffers-compiler libcli11-dev libflatbuffers-dev libgmock-dev libgtest-dev libprotobuf-dev libxxhash-dev
  libclang-rt-22-dev libzip-dev protobuf-compiler
  chromium g++ libstdc++-12-dev-arm64-cross pkg-config qemu-user
  ocl-icd-libopencl1 opencl-c-headers pocl-opencl-icd
)
if [[ ${1:-} == lint ]]; then
  packages+=(clang-format-22 clang-tidy-22 git)
fi

missing=()
for package in "${packages[@]}"; do
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done
if ((${#missing[@]})); then
  echo "Installing ${missing[*]}" >&2
  root=(env DEBIAN_FRONTEND=noninteractive)
  ((EUID == 0)) || root=(sudo "${root[@]}")
  # An unrelated source that cannot be reached fails the update. If a needed one did, the install says so.
  "${root[@]}" apt-get update || true
  "${root[@]}" apt-get install -y --no-install-recommends "${missing[@]}"
fi

if ! cmp -s requirements.txt .venv/requirements.txt; then
  [[ -x .venv/bin/pip ]] || /usr/bin/python3 -m venv .venv
  .venv/bin/python -m pip install --disable-pip-version-check -r requirements.txt
  cp requirements.txt .venv/requirements.txt
fi
