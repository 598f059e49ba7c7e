PYTHON ?= python3

.PHONY: demo test test-slow lint lint-script

demo: .venv/demo
	.venv/bin/harness run stopping

# Many tests start the package anew. Under PYTHONDONTWRITEBYTECODE each would compile it again.
test: .venv/test
	.venv/bin/python -m compileall -q harness
	.venv/bin/pytest --numprocesses auto --maxprocesses 8

test-slow: .venv/apps
	.venv/bin/python -m compileall -q harness
	.venv/bin/pytest --numprocesses auto --maxprocesses 8 -m 'slow or frameworks'

lint: .venv/test
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

lint-script: node_modules
	node_modules/.bin/eslint harness/report/html/script

node_modules: package.json
	npm install --silent --no-audit --no-fund --no-package-lock
	touch $@

.venv/bin/python:
	$(PYTHON) -m venv .venv

.venv/demo: pyproject.toml | .venv/bin/python
	.venv/bin/pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/test: pyproject.toml | .venv/bin/python
	.venv/bin/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@ .venv/demo

.venv/apps: .venv/test examples/apps/requirements.txt examples/apps/package.json
	.venv/bin/pip install --quiet --disable-pip-version-check --requirement examples/apps/requirements.txt
	cd examples/apps && npm install --silent --no-audit --no-fund
	touch $@
