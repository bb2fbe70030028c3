# Shared by the install scripts, each of which is safe to run again.
# shellcheck shell=bash

tools=${POSTERN_TOOLS:-/opt/postern-ci}

as_root() {
	if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Packages start their daemons unless policy-rc.d forbids it. The subshell
# scopes the trap that puts things back.
apt_install() (
	policy=/usr/sbin/policy-rc.d
	if [[ ! -e $policy ]]; then
		trap 'as_root rm -f "$policy"' EXIT
		printf '#!/bin/sh\nexit 101\n' | as_root install -m 755 /dev/stdin "$policy"
	fi
	apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
	# The lock on the lists, unlike dpkg's, cannot be waited for.
	for _ in {1..6}; do
		as_root "${apt[@]}" update && break
		sleep 10
	done
	as_root "${apt[@]}" install -y --no-install-recommends "$@"
)

conda_install() {
	local name=$1 program=$2 package=$3
	[[ -x $tools/$name/bin/$program ]] && return
	if ! command -v micromamba >/dev/null; then
		echo "$package comes from conda-forge; install micromamba first" >&2
		exit 1
	fi
	micromamba create -y -q -p "$tools/$name" --override-channels -c conda-forge "$package"
}

# apt_need installs those of the packages that are missing.
apt_need() {
	local package missing=()
	for package; do
		[[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
	done
	if ((${#missing[@]})); then
		apt_install "${missing[@]}"
	fi
}
