# `make demo` and `make test` do all of their own set-up. docs/contributing.md lists the rest.

PYTHON ?= python3
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
# Tests also wait, so one more than there are cores keeps them all busy.
TEST_JOBS ?= $(shell expr $(JOBS) + 1)
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
export PATH := $(CURDIR)/$(BIN):$(PATH)

files_in = $(shell find $(wildcard $(1)) -type f -not -name '*.pyc')
C_FILES := $(filter %.c %.h %.cpp,$(call files_in,include src cli python tests bench examples))
PACKAGE_FILES := CMakeLists.txt pyproject.toml $(call files_in,cmake include src cli web python)

.PHONY: demo test test-c test-python lint format bench build clean
.NOTPARALLEL:

demo: build
	$(BIN)/python examples/digits.py

test: test-c test-python

# $(call cmake_build,folder,options)
cmake_build = cmake -S . -B build/$(1) -G Ninja --log-level=WARNING -DTALLY_TESTS=ON \
	-DTALLY_WERROR=ON $(2) >/dev/null && cmake --build build/$(1) -j $(JOBS)
# With the sanitizers, these flags compile in less than half the time of -O1 -g.
SANITIZED = -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG='-Og -g1' -DTALLY_SANITIZE

test-c: .venv/dev.done
	$(call cmake_build,asan,$(SANITIZED)='address$(comma)undefined')
	ctest --test-dir build/asan -j $(TEST_JOBS) --output-on-failure
	$(call cmake_build,tsan,$(SANITIZED)=thread)
	ctest --test-dir build/tsan -j $(TEST_JOBS) --output-on-failure
comma := ,

# The C examples and benchmarks, and the programs that the Python tests drive.
.PHONY: native
native: .venv/dev.done
	$(call cmake_build,native,-DCMAKE_BUILD_TYPE=Release)

# tests/conftest.py orders the files. Bytecode is kept for the many processes that import the package.
test-python: build native
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -n $(TEST_JOBS) --dist loadfile \
		--no-loadscope-reorder $(ARGS)

# What cannot share .venv: each target runs in the environment of tests/environments/NAME.
.PHONY: test-engines test-horovod test-xla test-lightning
test-engines: test-horovod test-xla test-lightning
ENGINE_TESTS = $(addprefix tests/python/backends/test_,conformance.py engine_failures.py)

test-horovod: .venv/demo.done
	STEPTALLY_TEST_ENGINES='horovod torch' scripts/in-environment horovod \
		python -m pytest $(ENGINE_TESTS) tests/python/backends/test_engine_examples.py $(ARGS)

test-xla: .venv/demo.done
	STEPTALLY_TEST_ENGINES=xla scripts/in-environment xla python -m pytest $(ENGINE_TESTS) $(ARGS)

test-lightning: .venv/demo.done
	STEPTALLY_TEST_LIGHTNING=lightning.pytorch scripts/in-environment lightning \
		python -m pytest tests/python/adapters/lightning -k 'not (mlflow or example or gpu)' $(ARGS)

# The adapters and back ends on the oldest supported release of each framework.
.PHONY: test-oldest
test-oldest: .venv/demo.done
	grep '^[^#]' tests/environments/oldest-frameworks/tests.txt | STEPTALLY_TEST_ENGINES='torch jax' \
		xargs -d '\n' scripts/in-environment oldest-frameworks python -m pytest $(ARGS)

# The programs and the data of each commit in tests/released/releases.txt, under today's build.
.PHONY: test-released
test-released: build native
	$(BIN)/python -m pytest tests/released $(ARGS)

# Every way to install, outside the checkout.
.PHONY: test-install
test-install: native
	scripts/install-packages requirements/debian-install.txt
	$(BIN)/python -m pytest -n $(JOBS) --dist loadfile tests/install $(ARGS)

# A manylinux wheel in dist/, for the version of Python that PYTHON has.
.PHONY: wheel
wheel:
	scripts/build-wheel $$($(PYTHON) -c 'import sys; print(*sys.version_info[:2], sep=".")') dist

# Records the public interface anew, after a deliberate change to it.
.PHONY: interface
interface: build .venv/dev.done
	PYTHONPATH=tests/python $(BIN)/python -m support.interface

bench: build native .venv/bench.done
	$(BIN)/python bench/run.py $(ARGS)

# Each parser for FUZZ_SECONDS, or those that FUZZ names: `make fuzz FUZZ=runlog FUZZ_SECONDS=600`.
FUZZ ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_SECONDS ?= 60
FUZZ_SEED ?= 0
FUZZING = -DCMAKE_C_COMPILER=clang -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS=-O1 \
	-DTALLY_SANITIZE=fuzzer-no-link,address,undefined
.PHONY: fuzz
fuzz: .venv/dev.done
	$(call cmake_build,fuzz,$(FUZZING)) --target $(addprefix fuzz_,$(FUZZ))
	@echo $(FUZZ) | xargs -n 1 -P $(JOBS) scripts/fuzz $(FUZZ_SECONDS) $(FUZZ_SEED)

SOAK_VALUES ?= 100000000
.PHONY: soak
soak: build
	$(BIN)/python tests/soak.py $(SOAK_VALUES)

# Set TIDY to some C files to run clang-tidy on those alone.
TIDY ?= $(filter %.c,$(C_FILES))
lint: build native
	@clang-format --dry-run --Werror $(C_FILES)
	ruff format --check
	ruff check
	mypy
	@echo $(TIDY) | xargs -r -n 4 -P $(JOBS) scripts/tidy

format: .venv/dev.done
	@clang-format -i $(C_FILES)
	ruff check --fix-only --quiet
	ruff format --quiet

build: .venv/package.done

.venv/package.done: .venv/demo.done $(PACKAGE_FILES)
	$(PIP) --no-build-isolation --no-deps --editable . --config-settings build-dir=build/python
	touch $@

.venv/demo.done: requirements/debian-demo.txt requirements/torch.txt requirements/demo.txt
	scripts/install-packages requirements/debian-demo.txt
	scripts/make-venv $(PYTHON)
	$(PIP) -r requirements/torch.txt
	$(PIP) -r requirements/demo.txt
	touch $@

.venv/dev.done: .venv/demo.done requirements/debian-dev.txt requirements/dev.txt
	scripts/install-packages requirements/debian-dev.txt
	$(PIP) -r requirements/dev.txt
	touch $@

.venv/bench.done: .venv/dev.done requirements/bench.txt
	$(PIP) -r requirements/bench.txt
	touch $@

clean:
	rm -rf build .venv/package.done
