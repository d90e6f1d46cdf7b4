# Each target first installs whatever it lacks, on Debian 12.
BENCHMARKS := decoding operators figures frameworks placements precision scaling spills stablehlo tuning
.PHONY: build test test-torch test-gpu-kit test-wheels device-states torch-operators sanitize fuzz demo chart wheels bench $(BENCHMARKS) launches compare models padded provider provider-nodes check-libraries halves quantizer int8 pretrained generation generate transcribe gpu-kit gpu lint format clean

PYTHON := .venv/bin/python
BENCH_VENV := build/bench-venv
GPU_VENV := build/gpu-venv
KIT_VENV := build/kit-venv
MODELS_VENV := build/models-venv
TORCH_VENV := build/torch-venv
# Without this sloppiness ccache gives up on every file that uses a precompiled header.
LAUNCHER := env;CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime;ccache
CONFIGURE := cmake -S . -G Ninja -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22 \
  '-DCMAKE_CXX_COMPILER_LAUNCHER=$(LAUNCHER)'
FUZZ_SECONDS := 600
REV := HEAD

build:
	@scripts/setup.sh
	@test -f build/build.ninja || $(CONFIGURE) -B build
	cmake --build build
	@ln -sf ../../build/bin/pliant ../../build/bin/pliant-opt .venv/bin/
	@echo ../../../../build/python > "$$($(PYTHON) -c 'import site; print(site.getsitepackages()[0])')/pliant.pth"

test: build
	ctest --test-dir build --output-on-failure --no-tests=error
	.venv/bin/lit -sv tests/lit
	$(PYTHON) -m pytest --numprocesses logical --maxprocesses 8 --dist loadfile

test-torch: build $(TORCH_VENV)/requirements.txt
	PYTHONPATH=build/python $(TORCH_VENV)/bin/python -m pytest tests/pytorch

device-states: build
	$(PYTHON) -m pytest tests/e2e/device_state_cases.py
	LD_LIBRARY_PATH=$(CURDIR)/build/mock_cuda MOCK_CUDA_TICK=1000 PLIANT_TEST_TARGET=cuda:sm_90 \
	  $(PYTHON) -m pytest tests/e2e/device_state_cases.py

# The runtime's tests under ASan and UBSan, and under TSan. Unoptimised, they build in half the time.
sanitize: build
	for kind in address,undefined thread; do \
	  folder=build/$${kind%,*} && \
	  $(CONFIGURE) -B $$folder -DCMAKE_BUILD_TYPE=Debug -DPLIANT_BUILD_COMPILER=OFF -DPLIANT_SANITIZE=$$kind && \
	  cmake --build $$folder --target runtime-tests && \
	  ASAN_OPTIONS=allocator_may_return_null=1 TSAN_OPTIONS=allocator_may_return_null=1:die_after_fork=0 \
	    $$folder/bin/runtime-tests --gtest_brief=1 || exit; \
	done

# The system's MLIR has no ASan in it, so what its headers poison would never be released. Dims are never freed.
fuzz: build
	$(CONFIGURE) -B build/fuzz -DPLIANT_SANITIZE=address,undefined,fuzzer-no-link
	cmake --build build/fuzz --target fuzz-importer fuzz-loader fuzz-arrays
	PYTHONPATH=tests/e2e $(PYTHON) tests/fuzz/seeds.py build/fuzz/corpus
	cd build/fuzz && for name in importer loader arrays; do \
	  ASAN_OPTIONS=allow_user_poisoning=0:detect_leaks=0 \
	    bin/fuzz-$$name -max_total_time=$(FUZZ_SECONDS) -timeout=20 -max_len=32768 corpus/$$name || exit; \
	done

demo: build
	$(PYTHON) examples/rank_sentences.py

chart: build
	$(PYTHON) -m bench.chart

wheels: build
	@scripts/setup.sh wheels
	scripts/wheels.sh

# The last test builds the project once more. To leave it out: make test-wheels ARGS='-k "not git_url"'
test-wheels: wheels
	@scripts/setup.sh test-wheels
	$(PYTHON) -m pytest tests/wheels $(ARGS)

# These pass on ARGS, as in: make bench ARGS='--models others --threads 1'
bench: build $(BENCH_VENV)/requirements.txt
	PYTHONPATH=build/python $(BENCH_VENV)/bin/python -m bench.race $(ARGS)

torch-operators: build $(TORCH_VENV)/requirements.txt
	PYTHONPATH=build/python $(TORCH_VENV)/bin/python -m bench.torch_operators $(ARGS)

$(BENCHMARKS): build $(BENCH_VENV)/requirements.txt
	PYTHONPATH=build/python $(BENCH_VENV)/bin/python -m bench.$@ $(ARGS)

launches: build $(BENCH_VENV)/requirements.txt
	LD_LIBRARY_PATH=build/mock_cuda MOCK_CUDA_IDLE=1 PYTHONPATH=build/python $(BENCH_VENV)/bin/python -m bench.launches $(ARGS)

# Whether the work tree generates the same code as a revision, as in: make compare REV=HEAD~3 ARGS='--models minilm'
compare: build $(BENCH_VENV)/requirements.txt
	commit=$$(git rev-parse --verify '$(REV)^{commit}') && folder=build/compare/$$commit && \
	  $(MAKE) $$folder/build/bin/pliant && $(BENCH_VENV)/bin/python -m bench.compare $$folder/build/bin/pliant $(ARGS)

build/compare/%/build/bin/pliant:
	git archive --prefix=build/compare/$*/ $* | tar -x
	ln -sfn $(CURDIR)/.venv build/compare/$*/
	cd build/compare/$* && $(CONFIGURE) -B build && cmake --build build --target pliant

models: build $(MODELS_VENV)/genai
	PYTHONPATH=build/python $(MODELS_VENV)/bin/python -m bench.models $(ARGS)

padded: build $(MODELS_VENV)/requirements.txt
	PYTHONPATH=build/python $(MODELS_VENV)/bin/python -m bench.models.padded $(ARGS)

provider: build $(MODELS_VENV)/requirements.txt
	PYTHONPATH=build/python $(MODELS_VENV)/bin/python -m bench.models.provider $(ARGS)

# The node tests and the zoo on an accelerator in 16 bits.
halves: build $(BENCH_VENV)/requirements.txt
	$(PYTHON) -m pytest --numprocesses logical --maxprocesses 8 tests/e2e/half_node_cases.py
	PYTHONPATH=build/python $(BENCH_VENV)/bin/python -m bench.device_precision $(ARGS)

# Pliant's calls of cuBLASLt and cuDNN, against NVIDIA's headers and the real cuDNN. It needs CUDA's toolkit, but no GPU.
check-libraries: build
	$(PYTHON) tests/libraries/check.py $(ARGS)

provider-nodes: build
	$(PYTHON) -m bench.provider_nodes $(ARGS)

quantizer: build $(MODELS_VENV)/requirements.txt
	PYTHONPATH=build/python $(MODELS_VENV)/bin/python -m bench.models.quantizer $(ARGS)

generation: build $(MODELS_VENV)/genai
	PYTHONPATH=build/python $(MODELS_VENV)/bin/python -m bench.generation $(ARGS)

# onnxruntime-genai's builder needs a newer transformers than Optimum allows.
$(MODELS_VENV)/genai: | $(MODELS_VENV)/requirements.txt
	$(MODELS_VENV)/bin/python -m pip install --disable-pip-version-check --no-warn-conflicts --target $@ transformers

int8:
	$(MAKE) bench ARGS="--models minilm bert_base vit_small --peers 'ONNX Runtime' --option precision=int8 --tolerance 0.06 $(ARGS)"

pretrained:
	$(MAKE) bench ARGS="--models pretrained --peers 'ONNX Runtime' $(ARGS)"

build/models/smollm2 build/models/whisper_tiny: | $(MODELS_VENV)/requirements.txt
	PYTHONPATH=build/python $(MODELS_VENV)/bin/python -m bench.models.files $(@D) $(@F)

generate: build build/models/smollm2
	$(PYTHON) examples/generate_text.py build/models/smollm2 HuggingFaceTB/SmolLM2-135M-Instruct $(ARGS)

# As in: make transcribe ARGS=speech.wav
transcribe: build build/models/whisper_tiny
	$(PYTHON) examples/transcribe.py build/models/whisper_tiny $(ARGS)

gpu-kit: build
	@scripts/setup.sh gpu-kit
	scripts/gpu_kit.sh

# The kit's first stage, on OpenCL.
test-gpu-kit: gpu-kit $(KIT_VENV)/requirements.txt
	PYTHON=$(KIT_VENV)/bin/python dist/gpu-kit/run build/gpu-report --target opencl machine

# The kit on this machine's GPU, as in: make gpu ARGS=race
gpu: gpu-kit $(GPU_VENV)/requirements.txt
	PYTHON=$(GPU_VENV)/bin/python dist/gpu-kit/run build/gpu-report $(ARGS)

$(BENCH_VENV)/requirements.txt: bench/requirements.txt | build
$(GPU_VENV)/requirements.txt: bench/requirements-gpu.txt | gpu-kit
$(KIT_VENV)/requirements.txt: gpu_kit/requirements.txt | gpu-kit
$(GPU_VENV)/requirements.txt $(KIT_VENV)/requirements.txt: private PYTHON := build/portable/$(shell uname -m)/3.12/bin/python3.12
$(MODELS_VENV)/requirements.txt: bench/models/requirements.txt | build
$(TORCH_VENV)/requirements.txt: tests/pytorch/requirements.txt | build
$(addsuffix /requirements.txt,$(BENCH_VENV) $(GPU_VENV) $(KIT_VENV) $(MODELS_VENV) $(TORCH_VENV)):
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --disable-pip-version-check --upgrade -r $<
	cp $< $@

build/lib/own_code_only.so: tools/lint/OwnCodeOnly.cpp | build
	@scripts/setup.sh lint
	clang++-22 -std=c++20 -shared -fPIC -isystem "$$(llvm-config-22 --includedir)" $< -o $@

# clang-tidy needs the generated headers and the precompiled ones.
lint: build build/lib/own_code_only.so
	@scripts/setup.sh lint
	scripts/lint.sh

format:
	@scripts/setup.sh lint
	scripts/lint.sh --fix

clean:
	rm -rf build
