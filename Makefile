ENGINE ?= docker
REGISTRY ?= localhost
VERSION := $(shell sed -n 's/^appVersion: //p' charts/homelab/Chart.yaml)

.PHONY: help demo demo-stop test bench lint crds images

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' Makefile | awk -F'|' '{printf "%-10s %s\n", $$1, $$2}'

demo: ## Start a two-node cluster and show a database outliving its pod and claim
	@tests/demo

demo-stop: ## Stop the demo's cluster and remove its data
	@tests/cluster/lab down /tmp/homelab-demo

test: ## Run every check and every test
	@tests/run

bench: ## Measure the driver and the operator against their floors
	@tests/bench/run

lint: ## Run rustfmt, clippy, shellcheck and helm lint
	@tests/run lint

crds: ## Write manifests/crds.yaml from the Rust types
	cargo build --workspace
	$${CARGO_TARGET_DIR:-target}/debug/homelab-operator crds >manifests/crds.yaml

images: ## Build both images; ENGINE=podman and ENGINE=buildah work too
	$(ENGINE) build $(BUILD_FLAGS) -f Dockerfile.driver -t $(REGISTRY)/homelab-csi:$(VERSION) .
	$(ENGINE) build $(BUILD_FLAGS) -f Dockerfile.operator -t $(REGISTRY)/homelab-operator:$(VERSION) .
