#!/usr/bin/env bash
# Checks as much of the Nix as can be checked without nixpkgs. With NIXPKGS_LIB
# set to its lib/ directory, that includes the module. `make check-nix` runs this.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT

fail() { echo "$*" >&2 && exit 1; }
isolated() { unshare --map-root-user --net "$@"; }
export XDG_CACHE_HOME=$work/cache NIX_CONFIG="
experimental-features = nix-command flakes
substituters =
flake-registry =
build-users-group =
store = $work/store"

find flake.nix nix -name '*.nix' -exec nix-instantiate --parse {} + >/dev/null
echo "ok: the Nix parses"

mkdir "$work/flake"
cp flake.nix flake.lock "$work/flake"
isolated nix --offline flake metadata --no-update-lock-file "path:$work/flake" >/dev/null
echo "ok: flake.lock fits flake.nix"

[[ $(nix/vendor-hash.sh) == "$(<nix/vendor-hash)" ]] || fail "nix/vendor-hash is stale: run make vendor-hash"
echo "ok: vendorHash is current"

if [[ -z ${NIXPKGS_LIB:-} ]]; then
	echo "skipped: the module, since NIXPKGS_LIB is not set"
	exit
fi
export POSTERN=$PWD
isolated nix --offline eval --impure --write-to "$work/machines" \
	--expr 'import ./nix/eval { libPath = builtins.getEnv "NIXPKGS_LIB"; postern = builtins.getEnv "POSTERN"; }'
cd "$work/machines"

build() { out=${1%.build} bash -e "$1"; }
for builder in {hub,web,both}/*.build; do build "$builder"; done
! build misspelt/node.toml.build 2>refusal || fail "a misspelt key passed the build"
grep -q hook_timeout refusal
[[ ! -e off/hub.toml.build && ! -e off/node.toml.build && ! -s off/rules.sh ]] || fail "a disabled module did something"
echo "ok: the programs accept the module's configs, and refuse a misspelt one"

mkdir package && cp -r "$POSTERN/bin" package/
(cd "$work/store$(<package.source)" && out=$work/machines/package bash -e "$work/machines/package.build")
grep -q "^ExecStart=$PWD/package/bin/postern-node run" package/lib/systemd/system/postern-node.service
echo "ok: the package's install step runs on the package's source"

[[ ! -s web/rules.sh && ! -s both/rules.nft ]] || fail "a firewall back end got the other's rules"
printf 'table inet nixos-fw {\nchain input-allow {\n%s\n}\n}\n' "$(<web/rules.nft)" >table.nft
isolated sh -ec 'nft -f table.nft; nft list ruleset' >loaded
printf '%s\n' ip{,6}'tables -N nixos-fw'{,-accept} "$(<both/rules.sh)" ip{,6}'tables -S' | isolated sh -e >>loaded
for rule in 'ip saddr 192.0.2.1 tcp dport 7641 accept' '-s 192.0.2.7/32 .*--dport 7651' '-s 2001:db8::/64 .*--dport 7651'; do
	grep -q -- "$rule" loaded || fail "no rule matches: $rule"
done
echo "ok: both firewall back ends load the hub-only rule"
