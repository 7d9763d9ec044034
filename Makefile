# Extra flags for run, test, bench and chaos, as in: make run ARGS='--listen 127.0.0.1:9000'
ARGS ?=
FUZZTIME ?= 10s
VERSION ?= $(shell scripts/version)

GOLANGCI_LINT_VERSION := v2.16.0
NFPM_VERSION := v2.49.1

# Each version of a tool has its own folder, so raising a version installs it.
GOLANGCI_LINT := .cache/tools/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
NFPM := .cache/tools/nfpm-$(NFPM_VERSION)/nfpm

# Debian keeps pgbouncer off an ordinary user's PATH.
export PATH := $(PATH):/usr/sbin

OWN_DATABASE = $(DATABASE_URL)$(FOOTPRINTS_DATABASE_URL)$(FOOTPRINTS_DATABASE_URL_FILE)$(findstring --database-url,$(ARGS))

# The race detector is for the packages that run the product's goroutines in the test's own process.
# The others test the built binary, or pure code, and it would only slow them.
UNDER_RACE := $(addprefix footprints/,actors actors/cluster actors/events actors/host actors/leases api client persistence persistence/journal persistence/writebehind)

.PHONY: help run demo build test web lint lint-go lint-web bench chaos fuzz generate dist

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-9s %s\n", $$1, $$2 }' Makefile

# With exec no shell stands in between, so make waits for the server's last flush after Ctrl-C.
run: build ## Start the server, on a private Postgres unless DATABASE_URL is set
	@$(if $(OWN_DATABASE),,scripts/need postgres)
	@exec bin/footprints serve $(ARGS)

demo: build ## Start an example site with the widget, and a throwaway server behind it
	@scripts/need postgres
	@go build -o bin/demo ./demo
	@exec bin/demo $(ARGS)

build: ## Build bin/footprints
	go build -ldflags '-X main.version=$(VERSION)' -o bin/footprints ./cmd/footprints

# Results depend on Postgres and other programs that Go's test cache cannot see, hence -count=1.
test: web ## Run all tests, against real Postgres, PgBouncer, MariaDB, nginx, Chromium and Valkey
	@scripts/need cc postgres pgbouncer chromium mariadb nginx php python3 valkey
	go test -count=1 $(UNDER_RACE) -race $(ARGS)
	go test -count=1 $(filter-out $(UNDER_RACE),$(shell go list ./...)) $(ARGS)
	go test -count=1 ./actors -run OnTwoNodes $(ARGS)
	cd bench && go test -count=1 ./... $(ARGS)

# The tests and linters of everything in TypeScript or JavaScript need this first. Building the server does not.
web: node_modules/.package-lock.json
	npm run --silent build --workspace client/typescript

lint: lint-go lint-web ## Check formatting, import rules, likely bugs and types

lint-go: $(GOLANGCI_LINT)
	@unformatted=$$(gofmt -l */) && [ -z "$$unformatted" ] || { echo "Run gofmt -w on:" $$unformatted; exit 1; }
	go vet ./...
	cd bench && go vet ./...
	$(GOLANGCI_LINT) run
	cd bench && ../$(GOLANGCI_LINT) run

lint-web: web
	for project in . api/console api/widget; do npx tsc --project $$project || exit; done
	npx oxlint
	node scripts/bundle.js --check

bench: ## Measure against Valkey + Postgres and Postgres alone
	@scripts/need postgres valkey
	cd bench && go run . $(ARGS)

chaos: ## Check the guarantees under a long run of injected faults
	@scripts/need postgres
	go test ./internal/testkit/chaos -count=1 -timeout 60m -v -long $(ARGS)

fuzz: ## Run each fuzz target for FUZZTIME (10s)
	@scripts/need postgres
	@scripts/fuzz $(FUZZTIME)

generate: web ## Rebuild the generated code, and the scripts that the server embeds
	node scripts/bundle.js
	go generate ./...

dist: $(NFPM) ## Build release binaries and Debian packages in dist/
	@scripts/dist $(VERSION) $(NFPM)

node_modules/.package-lock.json: package-lock.json
	@scripts/need npm
	npm ci --engine-strict --no-audit --no-fund --ignore-scripts

$(GOLANGCI_LINT):
	GOBIN="$(CURDIR)/$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

$(NFPM):
	GOBIN="$(CURDIR)/$(@D)" go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)
