# Each target makes its own virtual environment, so Python 3.11+ and make are all it takes.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
NATIVE := setup.py $(wildcard src/bankalloc/_core/*.pyx src/bankalloc/_core/*.pxi src/bankalloc/c/*)

.PHONY: compare test test-slow lint test-python test-sanitized test-free-threaded test-lowest test-c test-rtl
.PHONY: test-recorder docs bench fuzz mutate clean

compare: .venv/.base
	@$(BIN)/bankalloc compare

test: .venv/.dev
	$(BIN)/python -m pytest -n auto $(ARGS)

test-slow: .venv/.dev
	$(BIN)/python -m pytest -n auto -m slow $(ARGS)

test-python: .venv/.dev
	BANKALLOC_PURE=1 $(BIN)/python -m pytest -n auto $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# With BASELINE=commit, it also builds that commit and times it beside this one.
bench: .venv/.dev
	BASELINE=$(BASELINE) $(BIN)/python -m pytest benchmarks -q --benchmark-columns=min,median,iqr,rounds $(ARGS)

# The core's tests under AddressSanitizer and UBSan. Needs gcc. CPython leaks at exit by design,
# so leaks are left to a test that uses tracemalloc.
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all
SANITIZED := PYTHONPATH=build/sanitized PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0 \
	LD_PRELOAD=$$(gcc -print-file-name=libasan.so)
test-sanitized: .venv/.dev
	rm -rf build/sanitized
	BANKALLOC_COMPILE=1 CC=gcc CFLAGS="$(SANITIZE) -Wall -Werror -fno-wrapv -O1 -g -UNDEBUG -DBANKALLOC_TESTING" LDFLAGS="$(SANITIZE)" \
		$(PIP) install --no-deps --target build/sanitized .
	$(SANITIZED) $(BIN)/python -c "import bankalloc as b; assert 'sanitized' in b.__file__"
	$(SANITIZED) $(BIN)/python -m pytest -n auto --capture=sys tests/core $(ARGS)

# This is also CI's only newer Python, so it checks that stored files and figures hold there too.
FREE_THREADED ?= python3.14t
test-free-threaded: .venv/.dev
	$(FREE_THREADED) -c "import sys; assert not sys._is_gil_enabled()"
	$(FREE_THREADED) -m venv --clear --without-pip .venv-free-threaded
	BANKALLOC_COMPILE=1 $(PIP) --python .venv-free-threaded/bin/python install ".[testing]" --group test
	.venv-free-threaded/bin/python -m pytest -n auto -m "" tests/core tests/test_releases.py $(ARGS)

# The C library without Python, and the layout of all C and C++. .ci/run lists the tools.
test-c: .venv/.dev
	clang-format --dry-run --Werror src/bankalloc/c/* tests/*/*.c benchmarks/*.[ch]pp examples/*/*.[ch]pp
	$(BIN)/python -m pytest -n auto --dist loadfile -m c tests/c examples/cpp_device $(ARGS)

# Needs Icarus Verilog and Verilator.
test-rtl: .venv/.dev
	$(PIP) install --group rtl
	$(BIN)/python -m pytest examples/rtl_allocator/test_*.py

# The recorder on a real kernel, under QEMU. Needs root, and Debian or Ubuntu on x86-64.
GUEST ?= build/guest
test-recorder: .venv/.dev $(GUEST)/initrd.cpio
	GUEST=$(GUEST) $(BIN)/python -m pytest -m kernel tests/kernel $(ARGS)

$(GUEST)/initrd.cpio: tests/kernel/build_guest.sh tests/kernel/init.sh tests/kernel/job.c
	command -v debootstrap || { apt-get update -qq && apt-get install -y -qq debootstrap; }
	tests/kernel/build_guest.sh $(GUEST)

# The tests again, with each dependency at the lowest version that pyproject.toml allows. They run
# on the Python engine, since only that one has a dependency, so CI needs no test-python besides.
# Those versions use what their own dependencies have since deprecated.
test-lowest: .venv/.dev
	test -x .venv-lowest/bin/python || $(PYTHON) -m venv --without-pip .venv-lowest
	$(BIN)/python tools/lowest.py >.venv-lowest/constraints.txt
	$(PIP) --python .venv-lowest/bin/python install \
		--constraint .venv-lowest/constraints.txt --editable ".[plot,testing]" --group test --group tables
	BANKALLOC_PURE=1 .venv-lowest/bin/python -m pytest -n auto -W ignore::DeprecationWarning
	BANKALLOC_PURE=1 .venv-lowest/bin/python -m pytest -n auto -W ignore::DeprecationWarning \
		-m slow --ignore=tests/testing

docs: .venv/.dev
	$(PIP) install --group docs
	$(BIN)/mkdocs build --strict

FUZZ_SECONDS ?= 120
fuzz: .venv/.dev
	$(PIP) install --group fuzz
	HYPOTHESIS_PROFILE=long $(BIN)/python -m pytest -m hypothesis
	for target in trace listing snapshot; do \
		$(BIN)/python tools/fuzz_readers.py $$target -max_total_time=$(FUZZ_SECONDS) || exit; \
	done

# The memory limit stops mutants that loop while they build a list.
mutate: .venv/.dev
	$(PIP) install --group mutate
	rm -rf mutants
	ulimit -v 4000000; BANKALLOC_PURE=1 HYPOTHESIS_PROFILE=mutate $(BIN)/mutmut run
	$(BIN)/mutmut results

clean:
	rm -rf .venv .venv-* build site dist mutants src/*.egg-info src/bankalloc/_core/*.so

.venv/.base: pyproject.toml $(NATIVE)
	@echo "Setting up .venv" >&2
	@test -x $(BIN)/python || $(PYTHON) -m venv .venv
	@$(PIP) install --editable .
	@touch $@

.venv/.dev: .venv/.base
	$(PIP) install "pip>=25.1"
	$(PIP) install --group dev
	@touch $@
