# Prints the report on a first boot, without its proof, or nothing while that boot is not over.
# Each input file is preceded by file=KIND. The environment has:
#   ID      the instance id
#   STATE   a state to report as it is
#   BANNER  the line that began the first boot, in both logs
#   MOMENT  ended (result.json exists), stopping, or later (another boot)
#   FINISHED, SCRIPTS_EXITED  set when true
#   UNMARKED  set when the scripts were run, but not the marker before them

BEGIN {
	ERROR_LIKE = "[Ee]rror|ERROR|[Ff]ail|[Ff]atal|[Cc]annot|[Cc]ould not|[Uu]nable|denied|refused|not found|No such|^E: "
	MAX_SUMMARY = 1800 # with its proof, within the 2048 bytes that xenstore takes from a guest
}

function say(payload) { print MARK " " length(payload) " " payload }

function quote(kind, text) {
	gsub(/[\001-\037\177]/, " ", text)
	if (length(text) > MAX_LENGTH) {
		# The start of a word may be the start of a secret.
		text = substr(text, 1, MAX_LENGTH - 3)
		sub(/[^ ]*$/, "...", text)
	}
	say(kind " " text)
	lines++
}

function add(list, item, limit) {
	if (!((list, item) in seen) && count[list] < limit) {
		seen[list, item]
		items[list, ++count[list]] = item
	}
}

function joined(list,    i, text) {
	for (i = 1; i <= count[list]; i++) text = text (i > 1 ? "," : "") items[list, i]
	return text
}

function warn(text,    i, words) {
	for (i = 1; i <= SIGNS && text !~ SIGN_PATTERN[i]; i++) continue
	if (SIGN[i] == "") return
	add("signs", SIGN[i], MAX_NAMES)
	if (text ~ MODULE_FAILURE && split(text, words, " ")) add("failed", words[3], MAX_NAMES)
	else add("warning", text, MAX_WARNINGS)
}

# Keeps the last lines of output, and tells whether one looks like an error.
function keep_recent(limit,    i, telling) {
	for (i = recents; i > 0 && i > recents - limit && i > recents - CONTEXT_LINES; i--)
		if ((kept[recent_at[i % CONTEXT_LINES]] = recent[i % CONTEXT_LINES]) ~ ERROR_LIKE) telling = 1
	recents = 0
	return telling
}

# Passes the steps that were taken before the output log was longer than size. Output
# reaches the log through tee, so a command's error may come a little late.
function pass_steps(size) {
	while (passed < steps && log_size[passed + 1] + 0 <= size) {
		rule() # no sooner, so that bootcmd's places come first
		if (++passed in blamed) { if (!keep_recent(int(MAX_OUTPUT / blames))) overdue++ }
		else if (passed == 1 || was_made_good(passed)) recents = 0
	}
}

function remember(line) {
	recent[++recents % CONTEXT_LINES] = line
	recent_at[recents % CONTEXT_LINES] = output_lines
	if (overdue && line ~ ERROR_LIKE) { overdue--; kept[output_lines] = line }
}

function hear_complaint(line, ruling) {
	if (ruling == "unknown") add("signs", "script", MAX_NAMES)
	if (ruling == "tolerated") remember(line)
	else kept[output_lines] = line
}

function read_module(line) {
	if (!match(line, MODULE_START)) return
	module = substr(line, RSTART, RLENGTH)
	sub("^[^/]*/config-", "", module)
}

function conclusion() {
	if (planned && !done || ENVIRON["MOMENT"] == "later" && !rebooted) return ""
	if (done || ENVIRON["FINISHED"] && !terminated) return "finished"
	if (ENVIRON["MOMENT"] == "stopping" && !terminated) return ""
	if (module !~ /^scripts.user$/ || reboots != 1 || last_command !~ FINAL_REBOOT) return "interrupted"
	return ENVIRON["SCRIPTS_EXITED"] ? "finished" : "unproven"
}

function quote_all(    i, total) {
	for (i in kept) total++
	for (i = 1; i <= output_lines; i++)
		if (i in kept && total-- <= MAX_OUTPUT) quote("output", kept[i])
	for (i = 1; i <= count["warning"]; i++) quote("warning", items["warning", i])
	for (i = 1; i <= count["error"]; i++) quote("error", items["error", i])
}

# While cloud-init runs, this is all that is read of its log.
file == "progress" {
	if (index($0, ": finish: ") && index($0, "/config-") || index($0, "running 'init-local'")) module = ""
	else if (index($0, ": start: ")) read_module($0)
	next
}

# The first boot's part of each log runs from BANNER to the next unplanned boot.
(file == "log" || file == "output") && $0 ~ BOOT_BANNER {
	if (ENVIRON["BANNER"] != "" && index($0, ENVIRON["BANNER"])) inside = file
	else if (inside == "log" && file == "log" && !(planned && !done)) { inside = ""; rebooted = 1 }
	else if (file == "output" && (inside != file || output_boots >= boots)) inside = ""
	if (inside == "log") { boots++; planned = terminated = 0 }
	if (inside == "output") output_boots++
}

file == "log" && inside == file && !terminated {
	if ($0 ~ TERMINATED) { terminated = 1; next }
	if ($0 ~ USER_DATA_DONE) done = 1
	if ($0 ~ PLANNED_REBOOT) planned = 1
	read_module($0)
	read_exit_code($0)
	if (match($0, WARNING_PREFIX)) warn(substr($0, RLENGTH + 1))
}

file == "output" {
	pass_steps(output_size + 0)
	output_size += length($0) + 1
}

file == "output" && inside == file {
	output_lines++
	if (match($0, WARNING_PREFIX)) { if (substr($0, RLENGTH + 1) ~ MODULE_FAILURE) keep_recent(CONTEXT_LINES) }
	else if ($0 ~ STAGE_BANNER) recents = 0
	else if ($0 ~ SHELL_COMPLAINT) hear_complaint($0, is_excused($0) ? "tolerated" : "unknown")
	else if ($0 ~ BOOTCMD_COMPLAINT) hear_complaint($0, rule_on_bootcmd($0))
	else if ($0 !~ NOISE) remember($0)
}

# cloud-init writes one error to a line. After a signal, they are about the signal.
file == "result" && !terminated {
	if (in_errors && sub(/^ *"/, "")) {
		sub(/",? *$/, "")
		gsub(/\\"/, "\"")
		add("signs", "error", MAX_NAMES)
		add("error", $0, MAX_ERRORS)
	} else in_errors = /"errors": *[[] *$/
}

file == "script" && ENVIRON["UNMARKED"] {
	if (FNR == 1 && /^#!.*sh( |$)/) careless[FILENAME]
	if (/^(#!.*|[ \t]*set) +-[A-Za-z]*e/) delete careless[FILENAME]
}

file == "script" && !/^[ \t]*(#|$)/ {
	gsub(/^[ \t]+|[ \t\r]+$/, "")
	last_command = $0
	if ($0 ~ ANY_REBOOT) reboots++
}

END {
	state = ENVIRON["STATE"]
	if (state == "") state = boots ? conclusion() : "hidden"
	if (state == "") exit
	rule()
	pass_steps(output_size + 0)
	if (state == "interrupted") keep_recent(CONTEXT_LINES)
	else if (state != "running") module = ""
	for (path in careless) unfollowed = 1
	if (unfollowed && state != "running") add("signs", "unfollowed", MAX_NAMES)
	quote_all()
	head = "report state=" state " module=" module " failed=" joined("failed") " signs=" joined("signs") \
		" stopped=" joined("stopped") " doubted=" joined("doubted") " steps="
	tail = " proof= lines=" (lines + 0) " id=" ENVIRON["ID"]
	say(head last_steps(MAX_SUMMARY - length(head tail)) tail)
}
