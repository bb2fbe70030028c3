GO ?= go
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
BUILD = CGO_ENABLED=0 $(GO) build -trimpath -ldflags '-s -w -X postern/internal/service.Version=$(VERSION)'
# With the build's settings, tests and linters use the packages that it has compiled.
LIKE_BUILD = CGO_ENABLED=0 GOFLAGS='$(shell $(GO) env GOFLAGS) -trimpath'
# The race detector needs a C compiler.
RACE ?= $(if $(filter 1,$(shell $(GO) env CGO_ENABLED)),-race)

PREFIX ?= /usr/local
ARCHES ?= amd64 arm64
# macOS gets only the client.
MAC_ARCHES ?= amd64 arm64
NFPM ?= $(GO) run github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.46.3

.PHONY: build test lint demo bench soak install package test-system test-upgrade check-nix vendor-hash clean

build:
	$(BUILD) -o bin/ ./cmd/...

# The race detector gets the hub's busiest packages, and sim, which runs a hub and its nodes in one process and
# then takes a shorter walk. Everything under it would take too long, so that is part of `make soak`.
RACED = $(addprefix ./internal/hub/,cluster nodeserver poller port replica store) ./internal/localapi ./internal/pinnedtls ./internal/node/attempts
test:
	$(LIKE_BUILD) $(GO) test -count=1 -timeout 20m $(filter-out $(shell $(GO) list $(RACED)),$(shell $(GO) list ./...))
	$(GO) test -count=1 $(RACE) $(RACED) ./internal/test/sim

# The linter's cache holds absolute paths, so two checkouts must not share one.
lint:
	$(LIKE_BUILD) $(GO) vet -tags bench,system,soak ./...
	$(LIKE_BUILD) GOOS=darwin GOARCH=arm64 $(GO) vet ./cmd/postern
	$(LIKE_BUILD) GOLANGCI_LINT_CACHE=$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/postern-lint$(CURDIR) golangci-lint run ./...

demo: build
	$(LIKE_BUILD) $(GO) run ./internal/test/demo bin

bench: build
	POSTERN_BIN=$(CURDIR)/bin $(GO) test -tags bench -count=1 -timeout 90m -v -run '$(or $(ONLY),.)' ./internal/test/bench

# All tests under the race detector, a million steps of the model test, the long form of the fault tests, an hour's soak, and an hour of three hubs on a poor link. Disk and network faults need root.
soak: build
	$(if $(ONLY),,POSTERN_EXHAUSTIVE=1 $(GO) test -count=1 -timeout 120m $(RACE) ./...)
	$(GO) test -count=1 -timeout 240m -run '$(or $(ONLY),TestModel)' ./internal/test/sim -steps 1000000
	POSTERN_BIN=$(CURDIR)/bin $(GO) test -tags soak -count=1 -timeout 180m -v -run '$(or $(ONLY),.)' ./internal/test/faults

# PROGRAMS=postern-node installs the node alone, and postern-client the command line with no service.
# Run `make` first, so that root needs no Go.
PROGRAMS ?= postern postern-node
install: bin/postern
	internal/packaging/install.sh bin '$(DESTDIR)' '$(PREFIX)' $(PROGRAMS)

bin/postern:
	$(MAKE) build

package: build
	rm -rf dist
	for arch in $(ARCHES); do GOOS=linux GOARCH=$$arch $(BUILD) -o dist/linux_$$arch/ ./cmd/... || exit; done
	for arch in $(MAC_ARCHES); do GOOS=darwin GOARCH=$$arch $(BUILD) -o dist/darwin_$$arch/ ./cmd/postern || exit; done
	NFPM='$(NFPM)' internal/packaging/package.sh '$(VERSION)' $(ARCHES:%=linux_%) $(MAC_ARCHES:%=darwin_%)

# The tests install only this machine's packages. `make lint` checks the code for macOS.
test-system test-upgrade: MAC_ARCHES =
test-system test-upgrade: ARCHES = $(shell $(GO) env GOARCH)

# Needs root, and .ci/install-system.
test-system: package
	$(LIKE_BUILD) POSTERN_DIST=$(CURDIR)/dist $(GO) test -tags system -count=1 -timeout 15m -v -run '$(or $(ONLY),.)' ./internal/test/systemtest

# Upgrades a fleet from the first release, whose packages it builds from git. It needs what test-system does, and a full clone.
RELEASE = 47e6957
test-upgrade: package
	mkdir dist/source
	git archive $(RELEASE) | tar -x -C dist/source
	$(MAKE) -C dist/source package ARCHES='$(ARCHES)' VERSION=0.0~$$(git log -1 --format=%ct $(RELEASE))
	mv dist/source/dist dist/release
	rm -r dist/source
	$(LIKE_BUILD) POSTERN_DIST=$(CURDIR)/dist $(GO) test -tags system,soak -count=1 -timeout 30m -v -run TestUpgradeFrom ./internal/test/systemtest

check-nix: build
	nix/check.sh

vendor-hash:
	nix/vendor-hash.sh >nix/vendor-hash.new && mv nix/vendor-hash.new nix/vendor-hash

clean:
	rm -rf bin dist
