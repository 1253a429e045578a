#!/bin/sh
# The reporter of firstboot. It tells the serial port and xenstore how cloud-init
# fared on this instance's first boot. It takes no input and configures nothing.
root=
proofs='@PROOFS@'
cloud=$root/var/lib/cloud
saved=$cloud/instance/firstboot # outlives a reboot, but not an instance id
run=$root/run/firstboot
log=$root/var/log/cloud-init.log
result=$root/run/cloud-init/result.json
repeats="1 2 4 8 15 30 60 60 120" # seconds; a serial port has no scrollback

umask 077
export LC_ALL=C
read -r ID <"$cloud/data/instance-id"
export ID

# Replaces a file in one step, unless there is nothing to put in it.
save() {
	cat >"$1.new" && [ -s "$1.new" ] && mv -f "$1.new" "$1"
}

announce() {
	STATE=$1 awk -f "$run/report.awk" /dev/null
}

conclude() {
	set -- /dev/null
	for input in "log:$log" "output:$root/var/log/cloud-init-output.log" "result:$result"; do
		[ -f "${input#*:}" ] && set -- "$@" "file=${input%%:*}" "${input#*:}"
	done
	for script in "$cloud"/instance/scripts/*; do
		[ -f "$script" ] && set -- "$@" file=script "$script"
	done
	read -r BANNER <"$saved/banner"
	FINISHED=
	[ "$MOMENT" != later ] && [ -e "$cloud/instance/boot-finished" ] && FINISHED=1
	export BANNER FINISHED MOMENT SCRIPTS_EXITED
	STATE='' awk -f "$run/report.awk" "$@" | save "$saved/report" && save "$run/report" <"$saved/report"
}

# A script outlives an interrupted cloud-init. One that ends with a reboot exits at once.
scripts_exit() {
	for _ in 1 2 3; do
		grep -qs 'cloud/instance/script[s]/' "$root"/proc/[0-9]*/cmdline || return 0
		sleep 1
	done
	return 1
}

publish() {
	command -v xenstore-write >/dev/null && xenstore-write vm-data/firstboot "$(tail -n 1 "$run/report")"
	[ -e "$root/dev/ttyS0" ] && { echo && cat "$run/report"; } >>"$root/dev/ttyS0"
}

await_end() {
	ticks=0
	until [ -e "$result" ] || [ -n "$stopping" ]; do
		# At once, after 2 s, and then every 20 s for a quarter of an hour.
		[ $ticks = 10 ] || [ $((ticks % 100)) = 0 ] && [ $ticks -le 4500 ] && publish
		ticks=$((ticks + 1))
		sleep 0.2 || [ -n "$stopping" ] || sleep 1 # POSIX promises only whole seconds
	done
	(
		trap '' TERM
		MOMENT=stopping
		[ -e "$result" ] && MOMENT=ended
		[ -e "$cloud/instance/boot-finished" ] || { scripts_exit && SCRIPTS_EXITED=1; }
		conclude && publish
	)
}

watch() {
	stopping=
	trap 'stopping=1' TERM
	if [ -s "$saved/report" ]; then publish; else await_end; fi
	trap - TERM
	[ -z "$stopping" ] && [ -s "$saved/report" ] || exit 0
	for pause in $repeats; do
		sleep "$pause"
		publish
	done
}

# Works out which boot this is. A saved report holds only in the VM that made it,
# and only until another instance id has had its turn.
prepare() {
	machine=$(cat "$root/sys/class/dmi/id/product_uuid" "$root/sys/hypervisor/uuid")
	read -r last <"$cloud/data/firstboot-instance"
	if [ "$last" = "$ID" ] && [ -f "$saved/machine" ] && [ "$machine" = "$(cat "$saved/machine")" ]; then
		[ -s "$saved/report" ] || { MOMENT=later && conclude; }
	else
		rm -rf "$saved"
		mkdir "$saved"
		sed -n "s/.*\(running 'init-local' at .*\)/\1/p" "$log" | tail -n 1 >"$saved/banner"
		[ -e "$cloud/instance/sem/config_scripts_user" ] && announce reused | save "$saved/report"
		printf '%s\n' "$machine" >"$saved/machine"
		printf '%s\n' "$ID" >"$cloud/data/firstboot-instance"
	fi
	if [ -s "$saved/report" ]; then cat "$saved/report"; else announce running; fi | save "$run/report"
}

# Under systemd, the watcher is stopped after cloud-init, so it sees an interruption.
detach() {
	if [ -d "$root/run/systemd/system" ] && systemd-run --no-block --quiet --unit=firstboot-reporter \
		-p DefaultDependencies=no -p IgnoreOnIsolate=yes -p Conflicts=shutdown.target -p TimeoutStopSec=15 \
		-p 'Before=shutdown.target cloud-init-main.service cloud-final.service' /bin/sh "$run/reporter" watch; then
		return
	fi
	(trap '' HUP && exec /bin/sh "$run/reporter" watch) &
}

start() {
	mkdir -p "$root/run" && mkdir "$run" || return # once in a boot
	cp "$0" "$run/reporter"
	cat >"$run/report.awk" <<'END_OF_PROGRAM'
@PROGRAM@
END_OF_PROGRAM
	prepare
	# No one is waiting any more after a few boots.
	read -r boots <"$saved/boots"
	if [ ! -s "$saved/report" ] || [ "${boots:-0}" -lt 3 ]; then
		echo $((${boots:-0} + 1)) >"$saved/boots"
		detach
	fi
}

# cloud-init must neither wait for the watcher's output nor see an error.
if [ "${1-}" = watch ]; then watch; else start; fi </dev/null >/dev/null 2>&1
exit 0
