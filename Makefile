GO ?= go
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
BUILD = CGO_ENABLED=0 $(GO) build -trimpath -ldflags '-s -w -X postern/internal/service.Version=$(VERSION)'
# The race detector needs a C compiler.
RACE ?= $(if $(filter 1,$(shell $(GO) env CGO_ENABLED)),-race)

.PHONY: build test lint demo bench clean

build:
	$(BUILD) -o bin/ ./cmd/...

test:
	$(GO) test -count=1 $(RACE) ./...

lint:
	$(GO) vet -tags bench,system,soak ./...
	golangci-lint run ./...

demo: build
	$(GO) run ./internal/demo bin

bench: build
	POSTERN_BIN=$(CURDIR)/bin $(GO) test -tags bench -count=1 -timeout 60m -v -run '$(or $(ONLY),.)' ./internal/bench

clean:
	rm -rf bin dist
