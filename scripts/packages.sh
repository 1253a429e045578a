#!/bin/sh
# Install the Debian packages of the named sets that are missing.
#
#   packages.sh guests|tests|download|PACKAGE...
set -eu

wanted=
for set in "$@"; do
	case $set in
	guests) wanted="$wanted qemu-system-x86 qemu-utils mmdebstrap uidmap debian-archive-keyring dosfstools mtools e2fsprogs xz-utils" ;;
	tests) wanted="$wanted busybox gawk genisoimage mtools procps python3-proxmoxer python3-requests python3-requests-toolbelt
		python3-configobj python3-jinja2 python3-jsonpatch python3-jsonschema python3-yaml debian-archive-keyring" ;;
	download) wanted="$wanted ca-certificates curl openssl unzip" ;;
	*) wanted="$wanted $set" ;;
	esac
done

if ! command -v dpkg-query >/dev/null; then
	# Whatever then lacks a program says so itself.
	echo "This is not Debian, so nothing is installed. These packages, or their like, are needed:" $wanted >&2
	exit 0
fi

missing=
for package in $wanted; do
	dpkg-query --show --showformat '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
echo "Installing$missing..." >&2
# One source that cannot be reached must not stop packages that come from another.
$sudo apt-get update -qq >&2 || true
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends $missing >&2
