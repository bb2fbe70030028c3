#!/bin/sh
# Makes two .debs and a tarball in dist/ from the binaries in each dist/ARCH.
#
# usage: package.sh VERSION ARCH...
set -eu

here=$(cd "$(dirname "$0")" && pwd)
dist=$PWD/dist
# dpkg wants a digit first. Bare commit hashes must sort by their time, and before any release.
case $1 in
v[0-9]* | [0-9]*.*) PACKAGE_VERSION=$(echo "${1#v}" | sed -E 's/-(rc|alpha|beta)/~\1/; s/-/+/g') ;;
*) PACKAGE_VERSION=0.0~$(git log -1 --format=%ct 2>/dev/null || date +%s)+$(echo "$1" | tr - +) ;;
esac
shift
export NATIVE="$PWD/bin" PACKAGE_VERSION

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
for script in postinst prerm postrm; do
	install -m 755 "$here/maintainer.sh" "$stage/$script"
done

# deb PACKAGE SUMMARY ALSO_NEEDS
deb() (
	"$here/install.sh" "$dist/$ARCH" "$stage/root" /usr "$1"
	cd "$stage"
	gzip -9n root/usr/share/man/man1/*
	mv root/usr/share/zsh/site-functions root/usr/share/zsh/vendor-completions
	PACKAGE=$1 SUMMARY=$2 ALSO_NEEDS=$3 $NFPM package --config "$here/nfpm.yaml" --target "$dist/$1_${PACKAGE_VERSION}_$ARCH.deb"
	rm -r root
)

for ARCH; do
	export ARCH
	deb postern "Hub that keeps a fleet's secrets, and its command line" ""
	deb postern-node "Node that keeps a host's secret files and runs its checks" "nftables, default-dbus-system-bus | dbus-system-bus | dbus"

	name=postern_${PACKAGE_VERSION}_linux_$ARCH
	"$here/install.sh" "$dist/$ARCH" "$stage/$name" /usr/local postern postern-node
	# Files only, so that unpacking changes no directory that is there.
	(cd "$stage/$name/usr/local" && find . -type f | sort | tar --owner=0 --group=0 --numeric-owner -czf "$dist/$name.tar.gz" -T -)
	rm -r "${dist:?}/$ARCH"
done
(cd "$dist" && sha256sum -- *.deb *.tar.gz >SHA256SUMS)
