#!/bin/sh
# Lays out the files of `make install`, of the packages and of the Nix build.
#
# usage: install.sh BINARIES DESTDIR PREFIX PROGRAM...
# A PROGRAM is postern, postern-node, or postern-client: postern with no service.
# NATIVE names a directory of binaries that run here, if BINARIES do not.
set -eu

binaries=$1 root=$2$3 prefix=$3
shift 3
top=$(dirname "$0")/../..

case $prefix in
[!/]* | '' | *[!A-Za-z0-9/._+-]*)
	echo "PREFIX must be an absolute path of letters, digits and /._+-, as it is written into unit files" >&2
	exit 2
	;;
esac
umask 022

# put MODE PATH COMMAND... installs what the command prints.
put() {
	mode=$1 path=$root/$2
	shift 2
	mkdir -p "$(dirname "$path")"
	"$@" >"$path.new"
	chmod "$mode" "$path.new"
	mv "$path.new" "$path"
}

relocate() { sed "s|/usr/bin/postern|$prefix/bin/postern|" "$1"; }

# install_command PROGRAM CONFIG
install_command() {
	native=${NATIVE:-$binaries}/$1
	put 755 "bin/$1" cat "$binaries/$1"
	put 644 "share/man/man1/$1.1" "$native" man
	put 644 "share/man/man5/postern-$2.5" "$native" man --config-page "$top/docs"
	put 644 "share/bash-completion/completions/$1" "$native" completion bash
	put 644 "share/zsh/site-functions/_$1" "$native" completion zsh
	put 644 "share/fish/vendor_completions.d/$1.fish" "$native" completion fish
	# Laid out as in the source, so that the links between the pages work.
	for page in "$top/README.md" "$top/CHANGELOG.md" "$top"/docs/*.* "$top"/docs/*/*; do
		put 644 "share/doc/$1/${page#"$top"/}" cat "$page"
	done
}

# install_service PROGRAM UNITS
install_service() {
	for unit in "$2"/*.service "$2"/*.socket "$2"/*.timer; do
		[ -e "$unit" ] || continue # the hub has no timer
		put 644 "lib/systemd/system/${unit##*/}" relocate "$unit"
	done
	put 755 "lib/systemd/system-generators/$1-generator" relocate "$2/$1.generator"
	put 644 "lib/sysusers.d/$1.conf" cat "$2/$1.sysusers"
}

for program; do
	case $program in
	postern)
		install_command postern hub.toml
		install_service postern "$top/systemd/hub"
		put 644 share/postern/hub.toml cat "$top/systemd/hub/hub.toml"
		;;
	postern-node)
		install_command postern-node node.toml
		install_service postern-node "$top/systemd/node"
		;;
	postern-client) install_command postern hub.toml ;;
	*) echo "there is no program $program" >&2 && exit 2 ;;
	esac
done
