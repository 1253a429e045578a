#!/bin/sh
# Builds the Ansible collection in bin/ansible_collections/firstboot/vm.
#
#   build-collection.sh           with the binary for this machine
#   build-collection.sh --all     with those for Linux and macOS, and the archive in dist/
#
# VERSION overrides the release number, PLATFORMS the list of OS_ARCH, and
# COLLECTIONS_DIR and DIST_DIR the two directories. The archive needs
# ansible-galaxy, on PATH or named by ANSIBLE_GALAXY.
set -eu
cd "$(dirname "$0")/.."

case "$*" in
"") platforms="$(go env GOHOSTOS)_$(go env GOHOSTARCH)" ;;
--all) platforms="linux_amd64 linux_arm64 darwin_amd64 darwin_arm64" ;;
*)
	echo "usage: $0 [--all]" >&2
	exit 2
	;;
esac
version=${VERSION:-$(sed -n 's/^var Version = "\(.*\)"$/\1/p' internal/version/version.go)}
target=${COLLECTIONS_DIR:-bin}/ansible_collections/firstboot/vm

mkdir -p "$target/meta"
for kind in action doc_fragments modules plugin_utils; do
	mkdir -p "$target/plugins/$kind"
	cp "collection/plugins/$kind"/*.* "$target/plugins/$kind/"
done
cp LICENSE "$target/"
cp docs/ansible.md "$target/README.md"
cp collection/meta/runtime.yml "$target/meta/"
sed "s/@VERSION@/$version/" collection/galaxy.yml >"$target/galaxy.yml"

platforms=${PLATFORMS:-$platforms}
# A binary from an earlier build for another platform would be stale.
for binary in "$target"/plugins/modules/__*; do
	case " $platforms " in
	*" ${binary##*/__firstboot_} "*) ;;
	*) rm -f "$binary" ;;
	esac
done
for platform in $platforms; do
	CGO_ENABLED=${CGO_ENABLED:-0} GOOS=${platform%_*} GOARCH=${platform#*_} go build -buildvcs=false -ldflags="-s -w" \
		-o "$target/plugins/modules/__firstboot_$platform" ./cmd/ansible-module
done

if [ "$*" = --all ]; then
	"${ANSIBLE_GALAXY:-ansible-galaxy}" collection build --force --output-path "${DIST_DIR:-dist}" "$target"
fi
