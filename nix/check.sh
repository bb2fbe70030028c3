#!/usr/bin/env bash
# Checks as much of the Nix as can be checked without nixpkgs. With NIXPKGS_LIB set
# to its lib/ directory, also checks eval/lib against that. `make check-nix` runs this.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT

fail() { echo "$*" >&2 && exit 1; }
isolated() { unshare --map-root-user --net "$@"; }
nix() { nix/eval/nix.sh "$work" "$@"; }

find flake.nix nix -name '*.nix' -exec nix-instantiate --store dummy:// --parse {} + >/dev/null
echo "ok: the Nix parses"

mkdir "$work/flake"
cp flake.nix flake.lock "$work/flake"
nix flake metadata --no-update-lock-file "path:$work/flake" >/dev/null
echo "ok: flake.lock fits flake.nix"

nix build --quiet --out-link "$work/result" --file nix/eval checks.rest
built=$work$(readlink "$work/result")
! nix build --no-link --file nix/eval checks.misspelt 2>"$work/refusal" || fail "a misspelt key passed the build"
grep -q hook_timeout "$work/refusal"
echo "ok: the module does what nix/eval/checks.nix asks, and the programs check its configs"

package=$(readlink "$built/package")
grep -q "^ExecStart=$package/bin/postern-node run" "$work$package/lib/systemd/system/postern-node.service"
test -s "$work$package/share/doc/postern/docs/operations.md" -a -s "$work$package/share/man/man5/postern-hub.toml.5"
echo "ok: the package's install step runs on the package's source"

printf 'table inet nixos-fw {\nchain input-allow {\n%s\n}\n}\n' "$(<"$built/rules.nft")" |
	isolated sh -ec 'nft -f -; nft list ruleset' >"$work/loaded"
printf '%s\n' ip{,6}'tables -N nixos-fw'{,-accept} "$(<"$built/rules.sh")" ip{,6}'tables -S' |
	isolated sh -e >>"$work/loaded"
for rule in {'ip saddr 192.0.2.7','ip6 saddr 2001:db8::/64'}' tcp dport 7651 accept' \
	-s\ {192.0.2.7/32,2001:db8::/64}' .*--dport 7651'; do
	grep -q -- "$rule" "$work/loaded" || fail "no rule matches: $rule"
done
echo "ok: both firewall back ends load the hub-only rule"

if [[ -n ${NIXPKGS_LIB:-} ]]; then
	derivations() { nix eval --impure --expr "with import ./nix/eval { $1 }; [ test.drvPath checks.rest.drvPath ]"; }
	real=$(derivations 'libPath = builtins.getEnv "NIXPKGS_LIB";')
	[[ $(derivations "") == "$real" ]] || fail "nixpkgs' library builds other systems than nix/eval/lib"
	echo "ok: nixpkgs' library passes the same checks, and builds the same systems"
else
	echo "skipped: the comparison with nixpkgs' library, since NIXPKGS_LIB is not set"
fi

[[ $(nix/vendor-hash.sh) == "$(<nix/vendor-hash)" ]] || fail "nix/vendor-hash is stale: run make vendor-hash"
echo "ok: vendorHash is current"
