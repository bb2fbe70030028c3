#!/bin/sh
# Makes the packages in dist/ from the binaries in each folder dist/OS_ARCH.
#
# usage: package.sh VERSION OS_ARCH...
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

# deb PACKAGE DESCRIPTION_FILE [SUMMARY ALSO_NEEDS]
deb() (
	"$here/install.sh" "$dist/$platform" "$stage/root" /usr "$1"
	cd "$stage"
	gzip -9n root/usr/share/man/man[15]/*
	mv root/usr/share/zsh/site-functions root/usr/share/zsh/vendor-completions
	export ARCH="${platform#*_}" PACKAGE="$1" SUMMARY="${3-}" ALSO_NEEDS="${4-}"
	$NFPM package --config "$here/$2" --target "$dist/$1_${PACKAGE_VERSION}_$ARCH.deb"
	rm -r root
)

# tarball NAME PROGRAM...
tarball() (
	name=$1_${PACKAGE_VERSION}_$platform
	shift
	"$here/install.sh" "$dist/$platform" "$stage/$name" /usr/local "$@"
	cd "$stage/$name/usr/local"
	# Files only, so that unpacking changes no directory that is there.
	find . -type f | sort | tar --owner=0 --group=0 --numeric-owner -czf "$dist/$name.tar.gz" -T -
)

for platform; do
	tarball postern-client postern-client
	if [ "${platform%_*}" = linux ]; then
		deb postern nfpm.yaml "Hub that keeps a fleet's secrets, and its command line"
		deb postern-node nfpm.yaml "Node that keeps a host's secret files and runs its checks" \
			"nftables, default-dbus-system-bus | dbus-system-bus | dbus"
		deb postern-client nfpm-client.yaml
		tarball postern postern postern-node
	fi
	rm -r "${dist:?}/$platform"
done
(cd "$dist" && sha256sum -- *.deb *.tar.gz >SHA256SUMS)
