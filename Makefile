# Each target sets up .venv first if it has to. Choose an interpreter with PYTHON=/path/to/python.
BIN := .venv/bin
VERSION := $(shell cat .python-version)
CANDIDATES := $(PYTHON) python$(VERSION) python3 \
	$(wildcard $(or $(PYENV_ROOT),$(HOME)/.pyenv)/versions/$(VERSION)*/bin/python)
IS_SUPPORTED := -c 'import sys; sys.exit(not sys.version.startswith("$(VERSION)."))' 2>/dev/null

.PHONY: demo lint test docs images notebooks wheel

demo: .venv/ready
	$(BIN)/popnoise fit examples/simulated.csv --reporters CFP YFP --by strain --seed 1

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# One BLAS thread for each worker, since the workers already fill the processors.
test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses logical --maxprocesses 8 --dist worksteal

# The manual as a site. Any warning fails the build.
docs: .venv/ready
	rm -rf site
	$(BIN)/sphinx-build -M html . site --conf-dir docs --quiet --fail-on-warning
	@echo "Open site/html/index.html"

# Redraw the manual's figures from the code on its pages.
images: .venv/ready
	$(BIN)/python docs/make_images.py

notebooks: .venv/ready
	PATH="$(CURDIR)/$(BIN):$$PATH" jupyter execute notebooks/*.ipynb

# Install the wheel into a new environment outside the checkout, and run it there.
wheel: .venv/ready
	$(BIN)/pytest -q -m install

.venv/ready: pyproject.toml constraints.txt .python-version
	@for python in $(CANDIDATES); do \
	    $(BIN)/python $(IS_SUPPORTED) && break; \
	    "$$python" $(IS_SUPPORTED) && "$$python" -m venv --clear .venv; done; \
	$(BIN)/python $(IS_SUPPORTED) && test -x $(BIN)/pip || { \
	    echo "popnoise needs Python $(VERSION) with venv: install it from python.org or with" \
	    "'uv python install $(VERSION)', then run make again." >&2; exit 1; }
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[anndata,ode,dev,docs]'
	@touch $@
