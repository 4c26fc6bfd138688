# Each target installs what it needs into .venv. PYTHON names the interpreter to make that from: 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test boundscheck bench leaderboard lint installs

demo: .venv/has-plot
	$(BIN)/python examples/demo.py

# One BLAS thread a worker, since the workers already fill the cores.
test: .venv/has-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --dist worksteal

# A quick part of the suite, with every index checked. The compile cache keeps this code apart from the usual.
boundscheck: .venv/has-test
	NUMBA_BOUNDSCHECK=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --dist worksteal \
		tests/test_state.py tests/test_engine_kernels.py tests/test_shortcuts.py \
		tests/test_sequence.py::test_dimensions_either_side_of_each_change_of_method \
		tests/test_policies_contract.py::test_a_python_loop_equals_simulate

bench: .venv/has-bench
	$(BIN)/python -m pytest bench

# Every policy on every problem of bench/suite.py, for docs/leaderboard.md. If stopped, it goes on where it left off.
leaderboard: .venv/has-plot
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m bench.leaderboard

lint: .venv/has-test
	$(BIN)/ruff check . .ci
	$(BIN)/ruff format --check . .ci
	$(BIN)/mypy fastcs

installs: .venv/has-test
	$(BIN)/python .ci/installs.py

.venv/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "fastcs needs Python 3.11 or later: set PYTHON=")'
	$(PYTHON) -m venv .venv
