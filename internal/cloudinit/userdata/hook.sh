#!/bin/sh
# The settings hook of firstboot. It applies a new name, keys, password or network
# under the same instance id, and keeps a rerun from formatting a disk again.
cloud=/var/lib/cloud
run=/run/firstboot-settings
record=$cloud/data/firstboot-settings.json
semaphores=$cloud/instance/sem
@VARIABLES@

# Tells whether the reporter saw another instance on this very machine.
ran_before() {
	machine=$(cat /sys/class/dmi/id/product_uuid /sys/hypervisor/uuid)
	for file in "$cloud"/instances/*/firstboot/machine; do
		[ "$file" -ef "$cloud/instance/firstboot/machine" ] && continue
		[ -n "$machine" ] && [ "$machine" = "$(cat "$file")" ] && return 0
	done
	return 1
}

# A later seed may carry no user-data, and include this one's. cloud-init's own
# copies do not serve: it overwrites one, and garbles all but ASCII in the other.
keep_user_data() {
	raw=$cloud/instance/user-data.txt
	case $user_data in
	own) mkdir -p "${cache%/*}" && gzip -dcf <"$raw" >"$cache.new" && mv -f "$cache.new" "$cache" ;;
	kept) [ -f "$cache" ] && cp "$cache" "$raw.new" && mv -f "$raw.new" "$raw" ;;
	esac
}

# Runs hook.py with cloud-init's own Python. The failure stands until it says otherwise.
apply() {
	echo 'settings-hook The settings could not be applied: the Python of cloud-init did not run them to the end.' >"$run/failures"
	cat >"$run/hook.py" <<'END_OF_PROGRAM'
@HOOK@
END_OF_PROGRAM
	cat >"$run/diskguard.py" <<'END_OF_PROGRAM'
@GUARD@
END_OF_PROGRAM
	read -r python <"$(command -v cloud-init)"
	case $python in '#!'*python*) python=${python#??} ;; *) python=python3 ;; esac
	(umask 022 && exec $python "$run/hook.py" "$earlier")
}

start() {
	umask 077
	mkdir "$run" || return # once in a boot
	cat >"$run/seed.json" <<'END_OF_SETTINGS'
@SETTINGS@
END_OF_SETTINGS
	earlier=$rerun
	[ -z "$earlier" ] && ran_before && earlier=1
	# This marker makes cloud-init skip disk_setup, until hook.py has put the guard in place.
	[ -n "$earlier" ] && [ ! -e "$semaphores/config_disk_setup" ] && [ ! -e "$cloud/instance/handlers/cc_disk_setup.py" ] &&
		echo firstboot >"$semaphores/config_disk_setup"
	keep_user_data
	if [ -z "$amends$earlier" ] && [ ! -e "$semaphores/config_ssh" ]; then
		cp "$run/seed.json" "$record.new" && mv -f "$record.new" "$record"
	elif [ "$(cat "$run/seed.json")" != "$(cat "$record")" ] || grep -qs '^firstboot$' "$semaphores/config_disk_setup"; then
		apply
	fi
}

start </dev/null >/dev/null 2>&1
exit 0
