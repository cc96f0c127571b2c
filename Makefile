PYTHON ?= python3
CORES ?= all
BIN := .venv/bin
READY := .venv/.ready
OLDEST := .venv-oldest
PARALLEL := --numprocesses auto --maxprocesses 8 --dist loadgroup

.PHONY: report quick env test test-quick test-workflow test-oldest lint benchmark pins

report: $(READY)
	$(BIN)/snakemake --cores $(CORES) $(ARGS)

quick: $(READY)
	$(BIN)/snakemake --cores $(CORES) --configfile config/quick.yaml $(ARGS)

env: $(READY)

# Build the bytecode, numba's cache and Matplotlib's font cache once, instead of in the first jobs.
$(READY): envs/requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --requirement envs/requirements.txt
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	-$(BIN)/python -m compileall -qq -j 0 src .venv/lib
	$(BIN)/python -c "import matplotlib.pyplot; from mklstudy.models.warm_up import warm_up; warm_up()"
	touch $@

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/snakemake --lint --directory .snakemake/lint
	$(BIN)/mypy

test: lint
	$(BIN)/pytest $(PARALLEL) -m "not workflow"

test-quick: $(READY)
	$(BIN)/pytest $(PARALLEL) -m "not workflow and not slow"

# Reruns, failure recovery and Snakemake's options. These tests start Snakemake about 60 times.
test-workflow: $(READY)
	$(BIN)/pytest $(PARALLEL) -m workflow

$(OLDEST)/.ready: envs/requirements-oldest.txt
	$(PYTHON) -m venv $(OLDEST)
	$(OLDEST)/bin/python -m pip install --quiet --no-compile --requirement $<
	$(OLDEST)/bin/python -m pip install --quiet --no-deps --editable .
	touch $@

# The library's and the reader's tests, on the oldest supported NumPy, pandas, scikit-learn and SciPy.
test-oldest: $(OLDEST)/.ready
	$(OLDEST)/bin/pytest $(PARALLEL) tests/multikernel tests/mklstudy/io tests/mklstudy/user_data

benchmark: $(READY)
	$(BIN)/python -m benchmarks $(ARGS)

# Needs uv. Snakemake copies the conda file elsewhere, so it lists the pins instead of referring to requirements.txt.
PIN := uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml
pins:
	$(PIN) --upgrade --all-extras --output-file envs/requirements.txt
	sed -i '/^  - pip:/q' envs/environment.yaml
	$(PIN) --extra slurm --extra survival --constraint envs/requirements.txt | sed 's/^/      - /' >> envs/environment.yaml
	cp envs/requirements.txt envs/requirements-oldest.txt
	sed -nE 's/^ *"(numpy|pandas|scikit-learn|scipy)>=([0-9.]+)".*/\1==\2/p' pyproject.toml \
		| $(PIN) --extra dev --constraint - --output-file envs/requirements-oldest.txt
