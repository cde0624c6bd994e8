# Each target's line of help follows its ##.
.DEFAULT_GOAL := help
.PHONY: help run build test lint conformance chaos compat bench fuzz check install dist package deploy lint-infra

PACKAGES = ./...
TESTFLAGS ?=
CHAOSFLAGS ?=
SEED ?= 1
BENCH ?= .
ARCH ?= arm64
FUZZTIME ?= 10s
PREFIX ?= $(HOME)/.local
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
BUILD = CGO_ENABLED=0 go build -trimpath -buildvcs=false -ldflags '-s -w -X example.com/breakwater/internal/operator/cli.release=$(VERSION)'
# The deploy script gets PARAMS as it was typed, with any $ in it.
override PARAMS := $(value PARAMS)
export PARAMS
NODE_DIR := e2e/testdata/node

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-12s %s\n", $$1, $$2 }' Makefile

run: ## Run the gateway with no set-up
	go run ./cmd/local

build: ## Build bin/breakwater, and cmd/local as bin/breakwater-local
	$(BUILD) -o bin/breakwater ./cmd/breakwater
	$(BUILD) -o bin/breakwater-local ./cmd/local

install: build ## Copy both into PREFIX/bin (~/.local/bin)
	install -d '$(PREFIX)/bin'
	install bin/breakwater bin/breakwater-local '$(PREFIX)/bin'

dist: ## Pack both with the manual into dist/, for each of PLATFORMS
	@set -e; mkdir -p dist; rm -f dist/breakwater_*.tar.gz; for platform in $(PLATFORMS); do \
		export GOOS=$${platform%/*} GOARCH=$${platform#*/}; name=breakwater_$(VERSION)_$${GOOS}_$$GOARCH; exe=$$(go env GOEXE); \
		mkdir -p dist/$$name/infra; cp -R README.md CONTRIBUTING.md docs dist/$$name; cp -R infra/alerts.yaml infra/helm dist/$$name/infra; \
		$(BUILD) -o dist/$$name/breakwater$$exe ./cmd/breakwater; \
		$(BUILD) -o dist/$$name/breakwater-local$$exe ./cmd/local; \
		tar -C dist -czf dist/$$name.tar.gz $$name; rm -r dist/$$name; echo dist/$$name.tar.gz; \
	done; cd dist; { sha256sum breakwater_*.tar.gz 2>/dev/null || shasum -a 256 breakwater_*.tar.gz; } >SHA256SUMS

package: ## Build both Lambda zips into dist/ARCH (needs zip)
	@set -e; for name in lambda healthjob; do \
		mkdir -p dist/$(ARCH)/$$name; rm -f dist/$(ARCH)/$$name.zip; \
		CGO_ENABLED=0 GOOS=linux GOARCH=$(ARCH) go build -trimpath -tags lambda.norpc -ldflags '-s -w' -o dist/$(ARCH)/$$name/bootstrap ./cmd/$$name; \
		zip -qjX dist/$(ARCH)/$$name.zip dist/$(ARCH)/$$name/bootstrap; rm -r dist/$(ARCH)/$$name; echo dist/$(ARCH)/$$name.zip; \
	done

deploy: override ARCH = arm64
deploy: package ## Deploy to AWS (needs the aws command and BUCKET; CONFIG=FILE; PARAMS='Name=Value ...' or PARAMS_FILE=FILE)
	@infra/deploy.sh

test: ## Run the tests, on redis-server if it is on PATH (TESTFLAGS=-race for the race detector)
	@log=$$(mktemp); trap 'rm -f "$$log"' EXIT; \
	TEST_SKIP_LOG=$$log go test -count=1 -parallel 4 $(TESTFLAGS) $(PACKAGES); status=$$?; \
	if [ -s "$$log" ]; then echo 'Not tested on this machine:'; sort -u "$$log" | sed 's/^/  /'; fi; \
	exit $$status

lint: ## Type-check and lint all code (needs golangci-lint)
	go build ./...
	go vet -tags conformance,chaos,compat ./...
	go mod tidy -diff
	golangci-lint run

lint-infra: ## Validate the template, chart, compose files, alerts, workflow and scripts (needs the tools that .ci/run installs)
	python3 -c 'from cfnlint.runner import main; main()' infra/template.yaml
	docker-compose -f localstack/compose.yaml config --quiet
	docker-compose -f infra/compose/compose.yaml config --quiet
	helm lint --strict --quiet --values e2e/testdata/helm-values.yaml infra/helm/breakwater
	promtool check rules infra/alerts.yaml
	promtool test rules e2e/testdata/alerts_test.yaml
	actionlint .github/workflows/*.yaml
	shellcheck .ci/run infra/*.sh infra/compose/*.sh localstack/*.sh e2e/testdata/aws

conformance: $(NODE_DIR)/node_modules ## Run the conformance suite, TypeScript clients and browser tests (needs Node 22, chromium, nginx, helm)
	go test -count=1 -tags conformance -run Conformance -v ./e2e

$(NODE_DIR)/node_modules: $(NODE_DIR)/package-lock.json
	cd $(NODE_DIR) && npm ci --engine-strict --ignore-scripts --no-audit --no-fund
	@touch $@

chaos: $(NODE_DIR)/node_modules ## Inject faults under load (needs redis-server, nginx, Node 22; SEED=N; CHAOSFLAGS=-short for a short run)
	TEST_NO_SKIP=1 go test -count=1 -tags chaos -run Chaos -parallel 2 -timeout 20m -v $(CHAOSFLAGS) ./e2e -chaos.seed $(SEED)

compat: ## Check this tree against each release in the git history (needs redis-server)
	@$(MAKE) --no-print-directory test PACKAGES=./e2e/compat TESTFLAGS='-tags compat $(TESTFLAGS)'

bench: ## Measure speed as ratios within one run (needs redis-server; BENCH=Calls picks one)
	TEST_NO_SKIP=1 go test -run '^$$' -bench '$(BENCH)' -benchtime 1x -timeout 30m ./e2e

fuzz: ## Run each fuzz target for FUZZTIME
	@grep -rE '^func Fuzz' --include '*_test.go' . | sed -E 's|^(.*)/[^/]*:func (Fuzz[A-Za-z0-9]*).*|\1 \2|' | \
	while read -r dir name; do go test -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) "$$dir" || exit 1; done

check: lint test conformance ## Run lint, test and conformance
