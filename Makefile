# Extra flags for run, test, bench and chaos, as in: make run ARGS='--listen 127.0.0.1:9000'
ARGS ?=
FUZZTIME ?= 10s
VERSION ?= $(shell scripts/version)

AXE_VERSION := 4.14.1
GOLANGCI_LINT_VERSION := v2.15.0
NFPM_VERSION := v2.48.0
TYPESCRIPT_VERSION := 7.1.2

# Each version of a tool has its own folder, so raising a version installs it.
AXE := .cache/tools/axe-core-$(AXE_VERSION)/node_modules/axe-core/axe.min.js
GOLANGCI_LINT := .cache/tools/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
NFPM := .cache/tools/nfpm-$(NFPM_VERSION)/nfpm
TSC := .cache/tools/typescript-$(TYPESCRIPT_VERSION)/node_modules/.bin/tsc

# Debian keeps pgbouncer off an ordinary user's PATH.
export PATH := $(PATH):/usr/sbin

OWN_DATABASE = $(DATABASE_URL)$(FOOTPRINTS_DATABASE_URL)$(FOOTPRINTS_DATABASE_URL_FILE)$(findstring --database-url,$(ARGS))

.PHONY: help run build test axe lint lint-go lint-console bench chaos fuzz generate dist

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-9s %s\n", $$1, $$2 }' Makefile

# With exec no shell stands in between, so make waits for the server's last flush after Ctrl-C.
run: build ## Start the server, on a private Postgres unless DATABASE_URL is set
	@$(if $(OWN_DATABASE),,scripts/need postgres)
	@exec bin/footprints serve $(ARGS)

build: ## Build bin/footprints
	go build -ldflags '-X main.version=$(VERSION)' -o bin/footprints ./cmd/footprints

# Results depend on Postgres and other programs that Go's test cache cannot see, hence -count=1.
test: axe ## Run all tests, against real Postgres, PgBouncer, MariaDB, Chromium and Valkey
	@scripts/need cc postgres pgbouncer chromium mariadb valkey
	go test -race -count=1 ./... $(ARGS)
	cd bench && go test -count=1 ./... $(ARGS)

# The browser tests load their accessibility checker from this path.
axe: $(AXE)
	@cp $(AXE) .cache/tools/axe.min.js

lint: lint-go lint-console ## Check formatting, import rules, likely bugs and the console's types

lint-go: $(GOLANGCI_LINT)
	@unformatted=$$(gofmt -l */) && [ -z "$$unformatted" ] || { echo "Run gofmt -w on:" $$unformatted; exit 1; }
	go vet ./...
	cd bench && go vet ./...
	$(GOLANGCI_LINT) run
	cd bench && ../$(GOLANGCI_LINT) run

lint-console: $(TSC)
	$(TSC) --project api/console/tsconfig.json --allowJs --checkJs --noEmit

bench: ## Measure against Valkey + Postgres and Postgres alone
	@scripts/need postgres valkey
	cd bench && go run . $(ARGS)

chaos: ## Check the guarantees under a long run of injected faults
	@scripts/need postgres
	go test ./internal/testkit/chaos -count=1 -timeout 60m -v -long $(ARGS)

fuzz: ## Run each fuzz target for FUZZTIME (10s)
	@scripts/need postgres
	@scripts/fuzz $(FUZZTIME)

generate: ## Rebuild the generated code
	go generate ./...

dist: $(NFPM) ## Build release binaries and Debian packages in dist/
	@scripts/dist $(VERSION) $(NFPM)

$(AXE):
	@scripts/need npm
	npm install --prefix .cache/tools/axe-core-$(AXE_VERSION) --no-audit --no-fund --ignore-scripts axe-core@$(AXE_VERSION)

$(GOLANGCI_LINT):
	GOBIN="$(CURDIR)/$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

$(NFPM):
	GOBIN="$(CURDIR)/$(@D)" go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)

$(TSC):
	@scripts/need npm
	npm install --prefix .cache/tools/typescript-$(TYPESCRIPT_VERSION) --no-audit --no-fund --ignore-scripts typescript@$(TYPESCRIPT_VERSION)
