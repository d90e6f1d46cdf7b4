# Each target first installs whatever it lacks, on Debian 12.
.PHONY: build test demo bench figures pretrained lint format clean

PYTHON := .venv/bin/python
BENCH_VENV := build/bench-venv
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

# Both pass on ARGS, as in: make bench ARGS='--models others --threads 1'
bench: build $(BENCH_VENV)/requirements.txt
	PYTHONPATH=build/python $(BENCH_VENV)/bin/python -m bench.race $(ARGS)

figures: build $(BENCH_VENV)/requirements.txt
	PYTHONPATH=build/python $(BENCH_VENV)/bin/python -m bench.figures $(ARGS)

pretrained:
	$(MAKE) bench ARGS="--models pretrained --peers 'ONNX Runtime' $(ARGS)"

$(BENCH_VENV)/requirements.txt: bench/requirements.txt | build
	$(PYTHON) -m venv $(BENCH_VENV)
	$(BENCH_VENV)/bin/python -m pip install --disable-pip-version-check --upgrade -r $<
	cp $< $@

# clang-tidy needs the generated headers and the precompiled one.
lint: build
	@scripts/setup.sh lint
	scripts/lint.sh

format:
	@scripts/setup.sh lint
	scripts/lint.sh --fix

clean:
	rm -rf build
