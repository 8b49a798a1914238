PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: test check demo bench install-check test-lowest test-versions image-check

test: $(VENV)/.has-dev
	$(BIN)/python -m pytest $(ARGS)

check: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: $(VENV)/.has-lab
	@$(BIN)/python -m tests.lab.demo $(ARGS)

bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks $(ARGS)

SCHEDULING_TESTS := tests/end_to_end tests/extender/versions tests/extender/agent/test_real_kubelet.py \
	benchmarks/tests/test_burst.py benchmarks/tests/test_priority.py

test-versions: $(VENV)/.has-dev
	set -e; for version in 1.31 1.32 1.33; do \
		KUBE_VERSION=$$version $(BIN)/python -m pytest $(SCHEDULING_TESTS) $(ARGS); \
		KUBELET_VERSION=$$version $(BIN)/python -m pytest tests/extender/versions/test_real_kubelets.py; \
	done
	KUBE_LATER_GATES=1 $(BIN)/python -m pytest $(SCHEDULING_TESTS) $(ARGS)

test-lowest: $(BIN)/uv
	.ci/test-lowest $(BIN) $(ARGS)

image-check:
	.ci/image-check $(BASE)

install-check: $(VENV)/.has-dev
	.ci/install-check $(BIN)/python

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "numafit needs Python 3.11 or later; try: make PYTHON=python3.11" >&2; exit 2; }
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 2; }

$(BIN)/uv: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

# One stamp for each extra in pyproject.toml, so that the demo installs no linters.
$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@
