# Every target sets up what it needs in .venv. Choose the interpreter with `make PYTHON=python3.13`.

NEW_ENOUGH := -c 'import sys; sys.exit(sys.version_info < (3, 11))'
PYTHON ?= $(shell for p in python3 python3.14 python3.13 python3.12 python3.11 python; do \
	$$p $(NEW_ENOUGH) 2>/dev/null && echo $$p && break; done)
VENV ?= .venv
# More than two cores, since tests of servers mostly wait.
WORKERS ?= 4
BIN := $(VENV)/bin
MADE := $(VENV)/.made
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
# It lints and formats the page's scripts, and needs Node.js.
BIOME := npx --yes @biomejs/biome@2.6.9
# Under PYTHONDONTWRITEBYTECODE, each of hundreds of child processes would compile the source again.
COMPILE := $(BIN)/python -m compileall -q src
CORE := $(wildcard $(addprefix src/streamtally/_core/*.,pyx pxi pxd h))

.PHONY: help install engines demo test test-kills broker bench fuzz lint docs check-dist clean

help:
	@echo "make demo        monitor an online model through a simulated fault"
	@echo "make test        run the tests (ARGS goes to pytest)"
	@echo "make test-kills  the long fault tests: kills, rebalances and restarts of Kafka and the store"
	@echo "make engines     install Dask and Spark (500 MB), so that their tests and benchmarks run"
	@echo "make broker      run a local Kafka broker, which needs Java and Maven (PORT=9092)"
	@echo "make bench       time streamtally beside its peers (ARGS goes to pytest)"
	@echo "make fuzz        feed damaged input to a core built with sanitizers (DURATION=60 seconds)"
	@echo "make lint        check style, types, layers, the page's scripts and the manual"
	@echo "make docs        build the manual as a site, in build/site"
	@echo "make check-dist  install a wheel, an sdist and the git repository, and run each"
	@echo "make install     only build, and install into $(VENV)"
	@echo "make clean       remove what was built, except $(VENV)"

install: $(MADE)-package

engines: install $(MADE)-group-engines

demo: install
	@$(BIN)/streamtally demo

test: install $(MADE)-group-test
	@$(COMPILE)
	$(BIN)/python -m pytest --numprocesses $(WORKERS) --dist loadgroup --no-loadscope-reorder $(ARGS)

test-kills: install $(MADE)-group-test
	KILLS=20 ROUNDS=5 $(BIN)/python -m pytest tests/kafka/test_crashes.py \
		tests/kafka/test_history.py tests/kafka/test_mixed_faults.py \
		tests/join/test_faults.py tests/scaling/test_spark_join.py $(ARGS)

broker: install
	@$(BIN)/python -m tests.services.kafka $(PORT)

bench: install $(MADE)-group-bench
	@$(COMPILE)
	$(BIN)/python -m pytest benchmarks --quiet --benchmark-quiet $(ARGS)

fuzz: install $(MADE)-group-test
	$(BIN)/python -m fuzz $(if $(DURATION),--seconds $(DURATION)) $(ARGS)

# The test group holds typed packages that the source names in annotations.
lint: install docs $(MADE)-group-lint $(MADE)-group-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIOME) ci --error-on-warnings

docs: install $(MADE)-group-docs
	$(BIN)/mkdocs build --strict

check-dist: $(MADE)-group-dist
	bash .ci/check-dist $(BIN)/python

clean:
	rm -rf build dist src/*.egg-info $(MADE)-package
	rm -f src/streamtally/_core/native.c src/streamtally/_core/*.so

$(BIN)/python:
	@test -n "$(PYTHON)" || { echo "streamtally needs Python 3.11 or later." >&2; exit 1; }
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

# The pip that comes with Python may be too old for `--group`.
$(MADE)-pip: constraints.txt | $(BIN)/python
	$(INSTALL) pip
	@touch $@

.PRECIOUS: $(MADE)-group-%
$(MADE)-group-%: pyproject.toml $(MADE)-pip
	$(INSTALL) --group $*
	@touch $@

$(MADE)-package: setup.py $(CORE) $(MADE)-group-build
	$(INSTALL) --no-build-isolation --editable .
	@touch $@
