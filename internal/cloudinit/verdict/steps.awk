# Rules on the statements of the marked scripts, from the plan that marker.awk made
# and the steps that the marks recorded. PROGRAMS, in the environment, holds those
# first words of commands that are installed.

BEGIN {
	MAX_PLACES = 5
	MAX_STEPS = 20
	BUILTIN = "^([.]|alias|bg|break|cd|command|continue|echo|eval|exec|exit|export|false|fg|getopts|hash|jobs|kill|printf|pwd|" \
		"read|readonly|return|set|shift|source|test|times|trap|true|type|ulimit|umask|unalias|unset|wait)$"
}

file == "plan" {
	if ($1 == "script") { script_name[scripts = $2 + 0] = $3; script_of[substr($0, length($1 $2 $3) + 4)] = $2 }
	if ($1 == "guarded") excused[$2, $3]
	if ($1 == "unfollowed") unfollowed = 1
	if ($1 == "broken") broken_line[$2] = $3
	if ($1 == "segment") {
		if ($7 !~ /,joined,/) last_statement[$2] = $3
		key = $2 SUBSEP $3
		first_line[key] = $4; last_line[key] = $5; kind[key] = $6; traits[key] = $7; first_word[key] = $8
	}
}

file == "steps" && NF == 4 { step_script[++steps] = $1; step_segment[steps] = $2; found_status[steps] = $3; options[steps] = $4 }
file == "steps" && NF == 1 { log_size[steps] = $1 }

# cloud-init logs each script that fails as a command and, on the next line, its status.
function read_exit_code(line) {
	if (failing != "" && sub(/^Exit code: /, "", line)) exit_code[failing] = line !~ /^-?[0-9]+$/ ? "" : line + 0 < 0 ? 128 - line : line + 0
	failing = ""
	if (sub(/^Command: [[].\/var\/lib\/cloud\/instances?\/([^\/]+\/)?scripts\//, "", line) && sub(/.[]]$/, "", line) && line in script_of)
		failing = script_of[line]
}

function place(key,    parts, word) {
	split(key, parts, SUBSEP)
	word = first_word[key]
	if (word !~ BUILTIN && !index(ENVIRON["PROGRAMS"] " ", " " word " ")) word = ""
	sub(/.*\//, "", word)
	return script_name[parts[1]] ":" first_line[key] ":" (length(word) > 30 ? "" : word)
}

# The shell's complaints about these lines add nothing to the ruling.
function excuse(script, key,    line) {
	for (line = first_line[key] + 0; line <= last_line[key] + 0; line++) excused[script, line]
}

# What a segment printed ends where the step after it found the output log.
function blame(list, where, status, step) {
	if (count[list] < MAX_PLACES) { blamed[step + 1]; blames++ }
	add(list, where ":" status, MAX_PLACES)
}

function rule_on_step(step, script, key,    next_key, status) {
	next_key = script SUBSEP step_segment[step + 1]
	status = found_status[step + 1]
	if (traits[key] ~ /,lenient,/ || options[step + 1] ~ /e/) lenient[script]
	if (status == 0) return
	excuse(script, key)
	if (traits[next_key] ~ /,joined,/) return
	if (step_segment[step + 1] == "end" && script in exit_code) blame("stopped", place(key), status, step)
	else if (kind[key] != "tolerated" && !(script in lenient) && traits[next_key] !~ /,reads,/) blame(kind[key], place(key), status, step)
}

function rule_on_last_step(step, script, key) {
	if (script in broken_line && (step_segment[step] + 0 < last_statement[script] + 0 || traits[key] ~ /,exits,/)) delete broken_line[script]
	if (!(script in exit_code) || script in broken_line && exit_code[script] == 2) return
	excuse(script, key)
	blame("stopped", place(key), exit_code[script], step)
}

function rule(    step, script, key) {
	if (ruled++) return
	for (step = 1; step <= steps; step++) {
		if (step_segment[step] == "end") continue
		script = step_script[step]
		begun[++begins] = key = script SUBSEP step_segment[step]
		if (step < steps && step_script[step + 1] == script) rule_on_step(step, script, key)
		else rule_on_last_step(step, script, key)
	}
	for (script = 1; script <= scripts; script++) {
		if (!(script in broken_line)) continue
		if (!(script in exit_code)) unfollowed = 1
		else if (exit_code[script] == 2) add("stopped", script_name[script] ":" (syntax_from[script] = broken_line[script]) "::2", MAX_PLACES)
	}
}

# Tells whether a step follows a failure in a list that then ended well.
function was_made_good(step,    end) {
	for (end = step; traits[step_script[end], step_segment[end]] ~ /,joined,/; end++) continue
	return found_status[step] != 0 && end > step && end <= steps && found_status[end] == 0 && !(end in blamed)
}

# Returns the last places that were begun, as many as there is room for.
function last_steps(room,    i, text, longer) {
	for (i = begins; i > 0 && i > begins - MAX_STEPS; i--) {
		longer = place(begun[i]) (text == "" ? "" : ",") text
		if (length(longer) > room) break
		text = longer
	}
	return text
}

function line_of(complaint) {
	match(complaint, /: (line )?[0-9]+: /)
	complaint = substr(complaint, RSTART, RLENGTH)
	gsub(/[^0-9]/, "", complaint)
	return complaint + 0
}

function is_excused(complaint,    name, script) {
	name = substr(complaint, 1, index(complaint, ":") - 1)
	if (!sub(/^\/var\/lib\/cloud\/instances?\/([^\/]+\/)?scripts\//, "", name) || !(name in script_of)) return 0
	rule()
	script = script_of[name]
	return (script, line_of(complaint)) in excused || script in syntax_from && line_of(complaint) >= syntax_from[script] + 0
}
