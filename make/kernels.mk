# The C kernels: strict warnings, another processor, every vector path, and fuzzing under ASan and UBSan.
# `make fuzz FUZZ=-max_total_time=600` fuzzes for longer, and keeps what it finds in the cache.
KERNEL_FILES := $(wildcard ckernels/*.[ch] ckernels/*/*.[ch])
KERNELS := $(filter %.c,$(KERNEL_FILES))
STRICT := -Ickernels -std=c11 -O2 -Wall -Wextra -Wconversion -Wshadow -Wvla -Werror
FUZZERS := $(patsubst tests/fuzz/%.c,fuzz-%,$(wildcard tests/fuzz/*.c))
READERS := fuzz-files fuzz-formats fuzz-spans fuzz-outcomes fuzz-labels
FUZZ ?= -seed=1 -runs=10000
fuzz-formats: FUZZ = -seed=1 -runs=1000 # Each run judges and writes a file twice.
CORPUS = $(if $(findstring max_total_time,$(FUZZ)),$(CACHE)/corpus,build/corpus)/$*
FUZZ_OPTIONS = -verbosity=0 -print_final_stats=1 -max_len=8192 -timeout=20 -artifact_prefix=build/ $(FUZZ) $(CORPUS)

.PHONY: test-kernels fuzz fuzz-tools $(FUZZERS) $(READERS)
test-all: test-kernels
.venv/built: $(KERNEL_FILES)

test-kernels: build fuzz
	for compiler in $(CC) clang aarch64-linux-gnu-gcc; do $$compiler $(STRICT) -fPIC -shared $(KERNELS) -o build/strict.so || exit 1; done
	for path in portable avx2; do STEADYSPAN_SIMD=$$path $(BIN)/pytest -q tests/kernels tests/dialects/test_captures.py || exit 1; done

fuzz: $(FUZZERS) $(READERS)

fuzz-tools:
	dpkg -s clang libclang-rt-dev gcc-aarch64-linux-gnu libc6-dev-arm64-cross >/dev/null 2>&1 \
		|| { $(APT) update && $(APT) install clang libclang-rt-dev gcc-aarch64-linux-gnu libc6-dev-arm64-cross; }

build/sanitized.a: $(KERNEL_FILES) | fuzz-tools
	rm -rf $@ build/sanitized && mkdir -p build/sanitized
	cd build/sanitized && clang -c -g -O1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all -I$(abspath ckernels) $(abspath $(KERNELS))
	ar rcs $@ build/sanitized/*.o

$(FUZZERS): fuzz-%: build/sanitized.a
	clang -g -O1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -Ickernels tests/fuzz/$*.c $< -lm -o build/$@
	mkdir -p $(CORPUS)
	build/$@ -print_funcs=0 $(FUZZ_OPTIONS)

$(READERS): fuzz-%: build
	$(BIN)/uv pip install -q --python $(BIN)/python atheris
	mkdir -p $(CORPUS)
	$(BIN)/python tests/fuzz/readers.py $* $(FUZZ_OPTIONS)
