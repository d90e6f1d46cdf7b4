#!/usr/bin/env bash
# Installs what Pliant needs and this Debian 12 lacks: system packages, then a Python environment in .venv.
# With the argument "lint", also the C++ linters. With "gpu-kit", also the kit's Python, in build/python3.12.
set -euo pipefail
cd "$(dirname "$0")/.."

packages=(
  ca-certificates ccache clang-22 cmake lld-22 ninja-build python3-dev python3-venv
  liblld-22-dev libmlir-22-dev llvm-22-dev llvm-22-tools mlir-22-tools libzstd-dev zlib1g-dev
  flatbuffers-compiler libcli11-dev libflatbuffers-dev libgmock-dev libgtest-dev libprotobuf-dev libxxhash-dev
  libclang-rt-22-dev libssl-dev libzip-dev protobuf-compiler
  chromium g++ libstdc++-12-dev-arm64-cross pkg-config qemu-user
  ocl-icd-libopencl1 opencl-c-headers pocl-opencl-icd
)
if [[ ${1:-} == lint ]]; then
  packages+=(clang-format-22 clang-tidy-22 git libclang-22-dev)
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

# Debian 12 has no Python 3.12.
if [[ ${1:-} == gpu-kit && ! -f build/python3.12/include/python3.12/Python.h ]]; then
  mkdir -p build && rm -rf build/python3.12
  if prefix=$(python3.12 -c 'import sys; print(sys.base_prefix)' 2>/dev/null) &&
    [[ -f $prefix/include/python3.12/Python.h ]]; then
    ln -s "$prefix" build/python3.12
  elif command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$PWD/build/python3.12" --channel conda-forge python=3.12
  else
    echo "error: the GPU kit needs python3.12 with its headers, or micromamba to install it, on the PATH" >&2
    exit 1
  fi
fi
