PYTHON ?= python3
BIN := .venv/bin
PACKAGES := edge kernels tools
HOME_ASSISTANT_TESTS := tests/firmware_config/test_home_assistant.py

.PHONY: demo test test-slow test-home-assistant test-arm lint docs accuracy clean

demo: .venv/core
	$(BIN)/farwatch demo

test: .venv/dev
	$(BIN)/pytest -n 2 -m "not slow and not arm and not container"

test-slow: .venv/dev
	$(BIN)/pytest -n 2 -m slow --ignore $(HOME_ASSISTANT_TESTS)

# Needs `hass` on the PATH. `.ci/run home_assistant` installs it, and runs this.
test-home-assistant: .venv/dev
	$(BIN)/pytest $(HOME_ASSISTANT_TESTS)

# Leaves the NEON listings in build/arm. Its two long tests run alone, or one worker would be given both.
test-arm: .venv/dev build/source/farwatch
	rm -rf build/arm
	$(BIN)/pytest -n 2 -m arm tests/kernels/test_machine_code.py
	$(BIN)/pytest -n 2 -m arm tests/kernels/test_integer_network.py tests/edge/events/test_network.py

lint: .venv/dev build/source/farwatch
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy $(PACKAGES:%=-p farwatch.%)
	PYTHONPATH=build/source $(BIN)/lint-imports --no-cache

# Leaves the site in build/manual. A broken link or anchor fails. With --quiet it would pass.
docs: .venv/dev
	$(BIN)/mkdocs build --strict

# docs/figures/accuracy.md says what CORPUS holds. METHODS=far measures one row.
accuracy: .venv/dev
	$(BIN)/python -m farwatch.tools.evaluation.accuracy "$(or $(CORPUS),$(FARWATCH_CORPUS),$(error give CORPUS=DIR))" $(METHODS:%=--methods %)

clean:
	rm -rf .venv build *.egg-info

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

# Some of what picamera2 requires needs a compiler, so the dev extra names only what it imports.
.venv/dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[dev]"
	$(BIN)/pip install --quiet --no-deps picamera2
	touch $@ .venv/core

# mypy and import-linter cannot follow pyproject.toml's folder mapping, so links spell it out.
build/source/farwatch:
	mkdir -p $@
	for package in $(PACKAGES) firmware_config; do ln -s ../../../$$package $@/$$package; done
