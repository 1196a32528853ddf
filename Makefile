PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
DEMO_READY := .venv/.installed-for-demo

# The tests start Python hundreds of times, and conda-forge's bytecode for NumPy and PyTorch is stale.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo unit coverage test test-rest test-all oldest chaos backends gpu public cases e2e bench image lint format generate lock clean

help: ## List the targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' $(MAKEFILE_LIST) | expand -t 12

demo: $(DEMO_READY) ## Refuse a worse model and a broken one, and admit a better one, on a local cluster
	$(BIN)/python examples/demo.py

UNIT := tests/unit tests/golden

# What `make test` runs, with the slowest files first so that the workers end together. None of it installs more
# than Kubernetes, Triton and MinIO. `make test-rest` runs every test that is not listed here.
CORE := \
	tests/scenarios/test_rollout.py \
	tests/scenarios/test_pools.py \
	tests/scenarios/test_modelmesh.py \
	tests/integration/probes/test_batching.py \
	tests/scenarios/test_recovery.py \
	tests/upgrade \
	tests/corpus \
	tests/reconcilers \
	tests/integration/formats/test_onnx_and_stored.py \
	tests/integration/cli/test_verify.py \
	tests/integration/probes/test_signatures.py \
	tests/integration/storage/test_s3.py \
	$(UNIT)

# A file's tests share its servers, and each worker has a sandbox. Scenarios mostly wait, so three fit two cores.
PARALLEL := --numprocesses 3 --dist loadfile
ALL := tests --ignore=tests/e2e --ignore=tests/public --ignore=tests/folders

unit: $(READY) ## Run the tests that need no server
	$(BIN)/pytest $(UNIT) --numprocesses 2 $(PYTEST_FLAGS)

coverage: $(READY) ## Show the lines that the unit and reconciler tests do not reach
	$(BIN)/pytest $(UNIT) tests/reconcilers --numprocesses 2 --cov=modelpact --cov-report=term-missing:skip-covered \
		$(PYTEST_FLAGS)

test: lint ## Run the linters, the unit tests, the corpus and the main tests on Triton and a cluster
	$(BIN)/pytest $(CORE) $(PARALLEL) --no-loadscope-reorder $(PYTEST_FLAGS)

test-rest: $(READY) ## Run the tests of test-all that test leaves out
	$(BIN)/pytest $(ALL) $(CORE:%=--ignore=%) $(PARALLEL) $(PYTEST_FLAGS)

test-all: lint ## Run the linters and every test that needs no root
	$(BIN)/pytest $(ALL) $(PARALLEL) $(PYTEST_FLAGS)

OLDEST := $(shell sed -n 's/^kubeVersion: ">=\([0-9]*\.[0-9]*\).*/\1/p' charts/modelpact/Chart.yaml)

oldest: $(READY) ## Install the chart and run the scenarios on the oldest Kubernetes that the chart allows
	MODELPACT_TEST_KUBERNETES=$(OLDEST) $(BIN)/pytest tests/scenarios tests/integration/test_oldest_kubernetes.py \
		$(PARALLEL) $(PYTEST_FLAGS)

# Only the command line counts: the cluster that the environment names may be one that matters.
given = $(if $(filter command line,$(origin $(1))),$(2)'$($(1))')

SEED := $(shell od -An -N3 -tu4 /dev/urandom | tr -d ' ')

chaos: $(READY) ## Inject every fault; SEED=N replays a run
	@echo 'To replay this run: make chaos SEED=$(SEED)'
	MODELPACT_CHAOS_LONG=1 MODELPACT_CHAOS_SEED='$(SEED)' $(BIN)/pytest tests/chaos tests/reconcilers \
		tests/upgrade/test_analysis.py tests/upgrade/test_pool_triton.py tests/upgrade/test_secrets.py \
		tests/scenarios/test_secrets.py tests/scenarios/test_labels.py --verbose $(PYTEST_FLAGS)

e2e: $(READY) ## Test on a real kubelet, as root; or on your cluster, with KUBECONFIG=FILE IMAGE=NAME
	$(BIN)/python -m tests.e2e $(call given,KUBECONFIG,--kubeconfig=) $(call given,IMAGE,--image=) \
		$(call given,TRITON_IMAGE,--triton-image=) $(call given,HOST,--host=) $(PYTEST_FLAGS)

IMAGE ?= modelpact:$(shell sed -n 's/^__version__ = "\(.*\)"/\1/p' operator/modelpact/__init__.py)
BUILDER ?= docker

image: ## Build the image of the operator and the agent: IMAGE=NAME, BASE_IMAGE=NAME, BUILDER=podman
	$(BUILDER) build $(call given,BASE_IMAGE,--build-arg=BASE_IMAGE=) --tag '$(IMAGE)' .

backends: $(READY) ## Test what NVIDIA's backends do, on TRITON=PROGRAM or on TRITON_IMAGE=NAME [BUILDER=podman]
	MODELPACT_TEST_TRITON=$(call given,TRITON) MODELPACT_TEST_TRITON_IMAGE=$(call given,TRITON_IMAGE) \
		MODELPACT_TEST_ENGINE='$(BUILDER)' $(BIN)/pytest tests/integration/backends $(PYTEST_FLAGS)

# The first test's time includes the download of CUDA.
gpu: $(READY) ## Run the demo, the corpus and a poisoned CUDA context on a local GPU (installs about 10 GB)
	MODELPACT_TEST_GPU=1 $(BIN)/pytest tests/gpu --timeout=3600 $(PYTEST_FLAGS)

public: $(READY) ## Verify published models from Hugging Face (several GB)
	$(BIN)/pytest tests/public $(PYTEST_FLAGS)

RUNS ?= 1

cases: $(READY) ## Verify the models in ../shared/cases and ../shared/reports, RUNS=N times each
	MODELPACT_TEST_RUNS='$(RUNS)' $(BIN)/pytest tests/folders --numprocesses 3 $(PYTEST_FLAGS)

bench: $(READY) ## Measure speed and memory against the targets; ROWS='fetch suite' picks some
	$(BIN)/python -m benchmarks $(ROWS)

lint: $(READY) ## Run ruff, mypy and import-linter
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY) ## Format the code
	$(BIN)/ruff check --fix --exit-zero --quiet
	$(BIN)/ruff format

generate: $(READY) ## Write the CRDs and the other generated files
	$(BIN)/python -m tests.generated

# uv resolves for every platform and Python at once.
lock: ## Write requirements.lock from pyproject.toml; LOCK_FLAGS=--upgrade takes newer versions
	$(PYTHON) -m venv build/uv
	build/uv/bin/pip install --quiet --upgrade uv
	build/uv/bin/uv pip compile pyproject.toml --all-extras --universal --python-version=3.11 --quiet \
		--no-header --no-annotate --output-file=requirements.lock $(LOCK_FLAGS)

clean: ## Remove the virtual environment
	rm -rf .venv

# The first install holds all of the second, so it marks both as done.
$(READY): EXTRAS := sandbox,dev
$(DEMO_READY): EXTRAS := demo
$(READY) $(DEMO_READY): pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' \
		|| { echo 'modelpact needs Python 3.11 or newer: make PYTHON=python3.12 ...' >&2; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.lock --editable '.[$(EXTRAS)]'
	touch $@ $(DEMO_READY)
