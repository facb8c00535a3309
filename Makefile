PYTHON ?= python3
BIN := .venv/bin
READY := .venv/installed
TS := clients/typescript

QUICK := $(addprefix tests/,core definition display client/language testing tools)

# The tests start hundreds of processes, and each would compile the source anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run quick test test-slow lint layers chaos bench bench-quick pins typescript typescript-types

run: $(READY)
	$(BIN)/orchestrator dev --examples

quick: $(READY)
	$(BIN)/pytest -n 2 --dist loadfile --no-servers $(QUICK)

# Four workers for two cores, because the tests of fleets mostly wait. tests/conftest.py sets the order of the files.
test: $(READY)
	$(BIN)/pytest -n 4 --dist loadfile --no-loadscope-reorder -m "not slow"

test-slow: $(READY)
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder -m slow

lint: layers typescript
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	cd $(TS) && npm run --silent lint

# import-linter reads folders, so it gets a copy that is laid out as the package is installed.
layers: $(READY)
	rm -rf build/layers && mkdir -p build/layers
	cp -R orchestrator build/layers && cp -R workers beat build/layers/orchestrator
	cd build/layers && $(abspath $(BIN))/lint-imports --no-cache --config $(CURDIR)/pyproject.toml

chaos: $(READY)
	TEST_MANY_SEEDS=1 $(BIN)/pytest -n 2 --dist loadfile tests/core tests/definition
	SIMULATION_SEEDS=300 FAMILY_SIMULATION_SEEDS=60 SIGNAL_SIMULATION_SEEDS=80 $(BIN)/pytest -n 2 tests/engine -k "under_every_fault or under_any_fault"
	$(BIN)/python tests/chaos/run.py --handoff
	$(BIN)/python tests/chaos/run.py --families --runs 300

bench: $(READY)
	PATH="$(CURDIR)/$(BIN):$$PATH" uv run benchmarks/compare.py

bench-quick: $(READY)
	PATH="$(CURDIR)/$(BIN):$$PATH" uv run benchmarks/compare.py --quick

pins: $(READY)
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-annotate \
		--custom-compile-command "make pins" --output-file requirements.txt pyproject.toml
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-annotate --custom-compile-command "make pins" \
		--output-file tests/client/frameworks/requirements.txt tests/client/frameworks/requirements.in

# uv installs the pins in seconds, where pip takes minutes. Unlike pip, it compiles them only if asked.
$(READY): pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements.txt uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --requirements requirements.txt --editable .
	touch $@

# Builds the TypeScript client and its tests. Only these targets and `lint` need Node.
typescript: $(TS)/build/compiled

typescript-types: $(READY) $(TS)/node_modules/installed
	PYTHONPATH=tests $(BIN)/python -m support.surfaces.typescript

$(TS)/build/compiled: $(TS)/node_modules/installed $(wildcard $(addprefix $(TS)/,tsconfig.json src/*.ts src/*/*.ts test/*))
	cd $(TS) && npm run --silent build && npm run --silent build:tests
	touch $@

$(TS)/node_modules/installed: $(TS)/package-lock.json
	cd $(TS) && npm ci --no-audit --no-fund
	touch $@
