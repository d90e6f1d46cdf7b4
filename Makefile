# Each target first installs whatever it lacks, on Debian 12.
.PHONY: build test demo lint format clean

PYTHON := .venv/bin/python
# Without this sloppiness ccache gives up on every file that uses a precompiled header.
LAUNCHER := env;CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime;ccache

build:
	@scripts/setup.sh
	@test -f build/build.ninja || cmake -S . -B build -G Ninja -DCMAKE_C_COMPILER=clang-22 \
	  -DCMAKE_CXX_COMPILER=clang++-22 '-DCMAKE_CXX_COMPILER_LAUNCHER=$(LAUNCHER)'
	cmake --build build
	@ln -sf ../../build/bin/pliant ../../build/bin/pliant-opt .venv/bin/
	@echo ../../../../build/python > "$$($(PYTHON) -c 'import site; print(site.getsitepackages()[0])')/pliant.pth"

test: build
	ctest --test-dir build --output-on-failure --no-tests=error
	.venv/bin/lit -sv tests/lit
	$(PYTHON) -m pytest

demo: build
	$(PYTHON) examples/rank_sentences.py

# clang-tidy needs the generated headers and the precompiled one.
lint: build
	@scripts/setup.sh lint
	scripts/lint.sh

format:
	@scripts/setup.sh lint
	scripts/lint.sh --fix

clean:
	rm -rf build
