#!/usr/bin/env bash
# Prints the vendorHash that buildGoModule will find for the present imports.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
go mod vendor -o "$work/vendor"
nix --extra-experimental-features nix-command hash path "$work/vendor"
