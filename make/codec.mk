.PHONY: protos sanitize fuzz fuzz-short

# Code from this protoc runs on every protobuf that Beam allows. It needs an older protobuf
# itself, hence a venv of its own.
PROTOC_VENV := .venv-protoc

$(PROTOC_VENV)/installed:
	$(PYTHON) -m venv $(PROTOC_VENV)
	$(PROTOC_VENV)/bin/python -m pip install --quiet grpcio-tools==1.62.3 'setuptools<80'
	touch $@

protos: $(PROTOC_VENV)/installed
	$(PROTOC_VENV)/bin/python -m grpc_tools.protoc --proto_path=beam_tfrecord/protos=protos \
		--python_out=. --pyi_out=. beam_tfrecord/protos/feature.proto beam_tfrecord/protos/example.proto

SANITIZED := build/sanitize
SANITIZE_FLAGS := -std=c11 -O1 -g -fno-omit-frame-pointer -fno-sanitize-recover=all

# Runs the tests marked `kernel` on a copy of the package whose kernel has the address and
# undefined-behaviour sanitizers. Python and Arrow use malloc, so that their buffers are watched.
sanitize: $(DEV)
	rm -rf $(SANITIZED) && mkdir -p $(SANITIZED) && cp -R beam_tfrecord $(SANITIZED)
	rm -f $(SANITIZED)/beam_tfrecord/codec/_kernel*.so
	gcc $(SANITIZE_FLAGS) -fsanitize=address,undefined -shared -fPIC -DPy_LIMITED_API=0x030B0000 \
		-I"$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("include"))')" \
		$(filter %.c,$(KERNEL)) -o $(SANITIZED)/beam_tfrecord/codec/_kernel.abi3.so
	LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so.6)" \
		ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc ARROW_DEFAULT_MEMORY_POOL=system \
		PYTHONSAFEPATH=1 PYTHONPATH="$(CURDIR)/$(SANITIZED)" \
		$(BIN)/python -m pytest --quiet --capture=sys -o 'pythonpath=$(SANITIZED) .' -m kernel \
		$$(grep -rl --include='test_*.py' 'mark\.kernel' tests)

# libFuzzer comes with clang; on Debian: apt-get install clang libclang-rt-dev
FUZZ := build/fuzz
FUZZ_SECONDS ?= 600
FUZZED := tests/codec/fuzz_decoder.c $(addprefix beam_tfrecord/codec/kernel/,decoder.c framing.c)
FUZZ_RUN := $(FUZZ)/decoder -max_len=2048 -timeout=10 -verbosity=0 -print_final_stats=1 \
	-artifact_prefix=$(FUZZ)/

$(FUZZ)/decoder: $(FUZZED) $(KERNEL) tests/codec/wire_forms.py | $(BIN)/python
	$(BIN)/python -m tests.codec.wire_forms $(FUZZ)/seeds
	clang $(SANITIZE_FLAGS) -fsanitize=fuzzer,address,undefined -Ibeam_tfrecord/codec/kernel \
		$(FUZZED) -o $@

fuzz: $(FUZZ)/decoder
	mkdir -p $(FUZZ)/corpus
	$(FUZZ_RUN) -max_total_time=$(FUZZ_SECONDS) $(FUZZ)/corpus $(FUZZ)/seeds

fuzz-short: $(FUZZ)/decoder
	rm -rf $(FUZZ)/short && mkdir $(FUZZ)/short
	$(FUZZ_RUN) -seed=1 -runs=200000 $(FUZZ)/short $(FUZZ)/seeds
