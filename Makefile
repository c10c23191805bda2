PYTHON ?= python3
IMAGE ?= smart-router:0.1.0
SIDECAR_IMAGE ?= smart-router-sidecar:0.1.0
BIN := .venv/bin

.PHONY: help demo test test-fast test-cluster test-cluster-slow test-real-model test-alerts prepare-cluster browser check format generate image

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-19s%s\n", $$1, $$2}' Makefile

demo: .venv/.product ## Run the whole loop on this machine, with a simulated model
	$(BIN)/smart-router demo

test: ## Run every check and test
	@# The cluster tests mostly wait, so the others run beside them.
	$(MAKE) --jobs=2 test-cluster check test-fast test-alerts

test-fast: browser .venv/.dev .venv-headroom/.ready .venv-clients/.ready ## Run the tests that need no cluster
	@# In the order of their names, or the demo, which is long but has few tests, would come last.
	$(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder

test-cluster: prepare-cluster .venv/.dev ## Run the tests on a real Kubernetes
	tests/cluster/run.sh

test-cluster-slow: .venv/.dev ## Run the slow cluster tests, such as the upgrade from the last release
	tests/cluster/run.sh --slow

test-real-model: .venv/.dev ## Run a small real model on llama.cpp behind the proxy
	tests/real_model/run.sh

test-alerts: .venv/.dev ## Run the chart's alerts and the dashboard's queries in promtool
	tests/alerts/run.sh

prepare-cluster:
	tests/cluster/run.sh --prepare

# The report is tested in a real browser.
browser:
	@command -v chromium || command -v google-chrome \
		|| { apt-get update -qq; apt-get install -qq -o DPkg::Lock::Timeout=600 --no-install-recommends chromium; } >/dev/null \
		|| { echo "The tests need chromium or google-chrome on the PATH." >&2; exit 1; }

check: .venv/.dev ## Run the formatter, the linter, strict mypy and the import contracts
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.dev ## Format the code
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

generate: .venv/.product ## Write the CRDs, and the reference pages of the resources and commands
	$(BIN)/python -m smart_router_operator.api.generate
	$(BIN)/python -m smart_router_operator.cli.reference

image: ## Build the two images, named by IMAGE and SIDECAR_IMAGE
	docker build --tag $(IMAGE) .
	docker build --target sidecar --tag $(SIDECAR_IMAGE) .

.venv/.product: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[all]'
	touch $@

.venv/.dev: .venv/.product requirements-dev.txt
	$(BIN)/pip install --quiet --constraint constraints.txt --requirement requirements-dev.txt
	touch $@

# Headroom needs an older MCP than ours, so the tests run it from an environment of its own.
.venv-headroom/.ready: tests/optimize/headroom.txt | .venv/.product
	$(PYTHON) -m venv --clear --without-pip .venv-headroom
	$(BIN)/pip --python .venv-headroom/bin/python install --quiet --no-deps --no-compile --requirement $<
	touch $@

# The real clients that the proxy's tests run: those on Node, and a LiteLLM that pip would refuse.
.venv-clients/.ready: tests/clients/package-lock.json tests/clients/litellm.txt | .venv/.product
	@npm --version >/dev/null 2>&1 || { echo "The tests need Node.js 20 or later, with npm." >&2; exit 1; }
	npm ci --prefix tests/clients --ignore-scripts --no-audit --no-fund
	rm -rf $(@D)
	$(BIN)/pip install --quiet --no-deps --no-compile --target $(@D) --requirement tests/clients/litellm.txt
	touch $@
