PYTHON ?= python3
COLAB_PYTHON ?= .venv-3.13/bin/python
BIN := .venv/bin

.PHONY: book test quick lint notebooks floors newest

book: .venv/book.stamp  ## the site, in _build/html
	$(BIN)/jupyter-book build . --all --warningiserror --nitpick --keep-going

test: lint  ## everything: the package, the site in a browser, and every chapter run again
	$(BIN)/pytest
	$(BIN)/pytest --nbval chapters

quick: lint  ## for everyday use
	$(BIN)/pytest -m "not slow and not site and not installs"

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/python -m tools.sync --check

notebooks: .venv/book.stamp  ## after editing chapters/src
	$(BIN)/python -m tools.sync

floors: PINS := -c tools/colab-versions.txt
floors: override PYTHON = $(COLAB_PYTHON)
floors: $(filter .venv-3.13/%,$(COLAB_PYTHON))
floors newest:  ## the package's tests on Colab's versions, or on the newest, in a fresh environment
	$(PYTHON) -m venv --clear .venv-$@
	.venv-$@/bin/python -m pip install --quiet $(PINS) -e ".[book,dev]"
	.venv-$@/bin/pytest -m "not site and not installs"

.venv-3.13/bin/python:  ## Colab's Python, from conda-forge; the Colab tests look for it here
	micromamba create --yes --quiet --prefix "$(CURDIR)/.venv-3.13" --channel conda-forge python=3.13

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/book.stamp: pyproject.toml requirements.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -r requirements.txt
	touch $@

.venv/dev.stamp: .venv/book.stamp
	$(BIN)/python -m pip install --quiet -e ".[book,dev]"
	touch $@
