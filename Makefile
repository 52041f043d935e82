# Each target but verify-gpu makes the virtual environment and installs what it needs. PYTHON picks the interpreter
# for a new one, VENV and BUILD say where it and the object files go, and ARGS is passed on to what a target runs.
PYTHON ?= python3
VENV ?= .venv
BUILD ?= build/make
ARGS ?=
# How many processes run the tests; 0 runs them in pytest's own.
WORKERS ?= auto

BIN := $(VENV)/bin
SPREAD := --numprocesses=$(WORKERS) --maxprocesses=4 --dist=worksteal
PIP := $(BIN)/python -m pip --disable-pip-version-check
ALL_ISAS := baseline,avx2,avx512
# The tests that every back end has to pass.
CONTRACT := $(wildcard tests/*/contract)
# Folders are listed too, so that deleting a file counts as a change.
SOURCES := meson.build meson.options $(shell find cholup -name __pycache__ -prune -o -print)

# meson looks for cython and ninja on PATH.
CALLERS_PATH := $(PATH)
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: help demo test test-cuda test-gradients test-nengo test-sanitize verify-gpu lint docs bench compare clean

help:
	@echo "make demo        stream real data through masked updates; print accuracy and speed"
	@echo "make test        run the tests"
	@echo "make test-cuda   compile the CUDA kernels, and test them on a GPU or else on a CPU emulator"
	@echo "make test-gradients  test cholup.torch and cholup.jax; installs both frameworks"
	@echo "make test-nengo  run Nengo's learning-rule tests on cholup.nengo.Simulator"
	@echo "make test-sanitize  run the CPU contract tests under AddressSanitizer and UBSan"
	@echo "make verify-gpu  build, test and time on a GPU machine, with PYTHON as it is; installs nothing"
	@echo "make lint        run ruff, cython-lint, import-linter and mypy"
	@echo "make docs        build the manual in build/docs"
	@echo "make bench       run the asv benchmarks"
	@echo "make compare     time cholup beside its peers; write tables and a plot"
	@echo "make clean       remove .venv and build"

# The demo needs only the kernels that this machine runs. The other targets add the rest to those.
WANTS_ALL_ISAS := $(wildcard $(VENV)/.installed)$(filter-out demo,$(MAKECMDGOALS))
demo: $(VENV)/$(if $(WANTS_ALL_ISAS),.installed,.installed-native) $(VENV)/.requires-demo
	@$(BIN)/python docs/examples/demo.py

# -P keeps the unbuilt ./cholup off sys.path, so the tests see what the wheel holds.
test: $(VENV)/.installed $(VENV)/.requires-test
	@$(BIN)/python -P -m pytest --quiet $(SPREAD) $(ARGS)

# To use a GPU, install CuPy in the environment first. The emulator needs g++.
test-cuda: $(VENV)/.installed $(VENV)/.requires-test $(VENV)/.requires-test-cuda
	$(BIN)/python -P -m pytest $(SPREAD) --cuda tests/cuda $(CONTRACT) $(ARGS)

test-gradients: $(VENV)/.installed $(VENV)/.requires-test $(VENV)/.requires-test-gradients
	$(BIN)/python -P -m pytest --quiet $(SPREAD) --gradients tests/gradients $(ARGS)

# Each test's seed comes from its path under --rootdir, so that has to be the same in every environment.
test-nengo: $(VENV)/.installed $(VENV)/.requires-test $(VENV)/.requires-nengo $(VENV)/.nengo-suite
	PYTHONPATH=$(VENV)/nengo-suite $(BIN)/python -P -m pytest -c tests/nengo/nengo_suite.ini \
		--rootdir="$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')" \
		--pyargs nengo.tests.test_learning_rules $(ARGS)

# Needs GCC on Linux. The build goes into a folder apart, so the environment keeps its ordinary install. Python is not
# instrumented, hence the preload, and it does not free everything at exit. --capture=sys lets a report through.
SANITIZED := $(abspath $(BUILD))-sanitized
ISAS ?= $(ALL_ISAS)
SANITIZE := -Db_sanitize=address,undefined -Db_lundef=false -Dboundscheck=true -Doptimization=1 -Disas=$(ISAS)
test-sanitize: $(VENV)/.requires-build $(VENV)/.requires-test
	CC=gcc $(PIP) install --quiet --no-build-isolation --no-deps --upgrade --target $(SANITIZED)/site \
		--config-settings=build-dir=$(SANITIZED)/objects \
		$(addprefix --config-settings=setup-args=,$(SANITIZE)) \
		--config-settings=setup-args='-Dc_args=-g1 -fno-sanitize-recover=all' .
	PYTHONPATH=$(SANITIZED)/site PYTHONMALLOC=malloc LD_PRELOAD="$$(gcc -print-file-name=libasan.so)" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
		$(BIN)/python -P -m pytest --capture=sys $(SPREAD) $(CONTRACT) tests/cpu/test_*_kernel.py $(ARGS)

verify-gpu:
	@PATH="$(CALLERS_PATH)" $(PYTHON) tests/verify_gpu.py $(ARGS)

lint: $(VENV)/.requires-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint $(filter %.pyx %.pxi,$(SOURCES))
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

# The manual's examples run with the tests, in tests/docs/test_manual.py.
docs: $(VENV)/.installed $(VENV)/.requires-docs
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --keep-going docs build/docs

bench: $(VENV)/.installed $(VENV)/.requires-bench
	@grep -qsF "\"$$(uname -n)\"" ~/.asv-machine.json || (cd benchmarks && asv machine --yes >/dev/null)
	cd benchmarks && asv run --python=same $(ARGS)

compare: $(VENV)/.installed $(VENV)/.requires-compare
	PYTHONPATH=benchmarks $(BIN)/python -P -m compare $(ARGS)

clean:
	rm -rf .venv build

$(VENV)/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "cholup needs Python 3.11 or later: try make PYTHON=python3.11 $(MAKECMDGOALS)" >&2; exit 1; }
	@echo "Making a virtual environment in $(VENV)."
	@$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

# Prints the runtime requirements and those of one extra, or of the build. Asking pip for ".[lint]" instead would
# compile the package only to lint it.
define LIST_REQUIREMENTS
import sys, tomllib
with open("pyproject.toml", "rb") as file:
    config = tomllib.load(file)
groups = {"build": [*config["build-system"]["requires"], "ninja"], **config["project"]["optional-dependencies"]}
print(*config["project"]["dependencies"], *groups[sys.argv[1]], sep="\n")
endef
export LIST_REQUIREMENTS

$(VENV)/.requires-%: pyproject.toml $(VENV)/pyvenv.cfg
	@echo "Installing the $* requirements."
	@$(BIN)/python -c "$$LIST_REQUIREMENTS" $* >$@.txt
	@$(PIP) install --quiet --requirement $@.txt
	@mv $@.txt $@

# Nengo's plugin does not load in pytest 9. Its suite gets pytest 8 in a folder apart, so `make test` keeps the newest.
$(VENV)/.nengo-suite: $(VENV)/pyvenv.cfg
	$(PIP) install --quiet --no-deps --upgrade --target $(VENV)/nengo-suite \
		'pytest>=8,<9' pytest-allclose pytest-plt pytest-rng
	@touch $@

# A regular install, since an editable one hides files that the wheel lacks. Without build isolation the build tools
# keep their paths, so only what changed is compiled again.
$(VENV)/.installed $(VENV)/.installed-native: $(VENV)/.requires-build $(SOURCES)
	@echo "Building cholup; the first time takes a few minutes."
	@$(PIP) install --quiet --no-build-isolation --no-deps --force-reinstall --config-settings=build-dir=$(BUILD) \
		--config-settings=setup-args=-Disas=$(if $(filter %-native,$@),native,$(ALL_ISAS)) .
	@touch $@
