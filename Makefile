# Each target makes its own virtual environment, so Python 3.11+ and make are all it takes.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check

.PHONY: compare test lint test-compiled test-lowest test-rtl docs bench bench-compiled fuzz mutate clean

compare: .venv/.base
	@$(BIN)/bankalloc compare

test: .venv/.dev
	$(BIN)/python -m pytest

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev
	$(BIN)/python -m pytest benchmarks -q --benchmark-quiet $(ARGS)

test-compiled: compiled
	.venv-compiled/bin/python -m pytest tests/core tests/sim
	.venv-compiled/bin/python -m pytest tests/testing -k our_own

# Needs Icarus Verilog.
test-rtl: .venv/.dev
	$(PIP) install --group rtl
	$(BIN)/python -m pytest examples/rtl_allocator/test_rtl.py

# The tests again, with each dependency at the lowest version that pyproject.toml allows.
# Those versions use what their own dependencies have since deprecated.
test-lowest: .venv/.dev
	test -x .venv-lowest/bin/python || $(PYTHON) -m venv --without-pip .venv-lowest
	$(BIN)/python tools/lowest.py >.venv-lowest/constraints.txt
	BANKALLOC_COMPILE= $(PIP) --python .venv-lowest/bin/python install \
		--constraint .venv-lowest/constraints.txt --editable ".[plot,testing]" --group test
	.venv-lowest/bin/python -m pytest -W ignore::DeprecationWarning

docs: .venv/.dev
	$(PIP) install --group docs
	$(BIN)/mkdocs build --strict

bench-compiled: compiled
	.venv-compiled/bin/python -m pytest benchmarks -q --benchmark-quiet $(ARGS)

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
	ulimit -v 4000000; HYPOTHESIS_PROFILE=mutate $(BIN)/mutmut run
	$(BIN)/mutmut results

clean:
	rm -rf .venv .venv-compiled .venv-lowest build site dist mutants src/*.egg-info

.venv/.base: pyproject.toml
	@echo "Setting up .venv" >&2
	@test -x $(BIN)/python || $(PYTHON) -m venv .venv
	@BANKALLOC_COMPILE= $(PIP) install --editable .
	@touch $@

.venv/.dev: .venv/.base
	$(PIP) install "pip>=25.1"
	BANKALLOC_COMPILE= $(PIP) install --editable ".[plot,testing]" --group dev
	@touch $@

.PHONY: compiled
compiled: .venv/.dev
	test -x .venv-compiled/bin/python || $(PYTHON) -m venv --without-pip .venv-compiled
	rm -rf build
	BANKALLOC_COMPILE=1 $(PIP) --python .venv-compiled/bin/python install ".[testing]" --group dev
	.venv-compiled/bin/python -c "import bankalloc._freeset as m; assert m.__file__[-3:] != '.py'"
