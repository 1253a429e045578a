# Prints a shell script with a mark before each segment, or nothing if it must stay
# as it is, and adds to the plan what steps.awk needs to know. The environment has:
#   SCRIPT, NUMBER  the script, whose text is the input, and its number
#   ORIGINAL        the copy that the marked script moves back, as its first act
#   PLAN, STEPS, SCRATCH, OUTPUT_LOG, MV, WC  paths
#
# A mark shares its segment's line, and keeps $? and $_. It adds to the steps the
# status that it found and the shell's options, and after a failure the size of
# the output log.

BEGIN {
	MAX_LINES = 2000
	END_OF_WORD = "([ ;&|\n]|$)"
	SET = "set( +[-+]?[A-Za-z]+)* +"
	TEST = "^([[][[]?|[(][(][)][)]|test|command +-[vV]|which|type|hash|[efz]?grep|cmp|diff|id|getent|pgrep|pidof|mountpoint|findmnt|" \
		"systemctl( +-[^ ]+)* +is-[a-z-]+|dpkg +-[sl]|dpkg-query|rpm +-q[a-z]*)" END_OF_WORD
}

{ source[++rows] = $0 }

function plan(entry) { print entry >>ENVIRON["PLAN"] }

function base_name(path) {
	sub(/.*\//, "", path)
	return path
}

# Sets shell, shell_command and options from the first line, and tells whether it names a shell.
function read_shebang(    words, n, i) {
	n = split(substr(source[1], 3), words, " ")
	shell = words[i = 1]
	if (base_name(shell) == "env") shell = words[i += 1 + (words[2] == "-S")]
	shell_command = shell_quoted(shell)
	if (base_name(shell) == "busybox") shell_command = shell_command " " shell_quoted(shell = words[++i])
	while (i < n) options = options " " words[++i]
	is_bash = shell ~ /bash$/
	return source[1] ~ /^#!/ && shell ~ /sh$/
}

function could_notice(    i, code) {
	if (base_name(shell) !~ /^(ba|da|a)?sh$/ || options !~ /^( -[eufxlpBEo-]*| pipefail| errexit| nounset| xtrace| --login)*$/) return 1
	for (i = 2; i <= rows; i++) {
		if (source[i] ~ /[\001-\006]/) return 1
		if (i in is_data || source[i] ~ /^[ \t]*#/) continue
		if (source[i] ~ /PIPESTATUS|BASH_COMMAND|BASH_XTRACEFD|_firstboot/ || source[i] ~ "(^|[^-A-Za-z0-9_])" SET "(-[A-Za-z]*v|verbose)") return 1
	}
	for (i = 1; i <= segments; i++) {
		code = bare[i]
		if (code ~ COMMAND "(alias +[^ ]+=|alias +[$]|enable +-n|" SET "(-[A-Za-z]*[vrt]|verbose|history)|ulimit +-[A-Za-z]*f|command *[(][)])" ||
			code ~ COMMAND "trap [^;\n]*(DEBUG|RETURN|CHLD|debug|return|chld)" ||
			code ~ COMMAND "(set|(declare|typeset)( +-[fF])?) *([;&|>\n]|$)") return 1
	}
	return 0
}

function sets_errexit(    i) {
	for (i = 2; i <= rows; i++)
		if (!(i in is_data) && source[i] ~ "^[ \t]*" SET "(-[A-Za-z]*e|-o +errexit)" || bare_line[i] ~ "^" SET "-[A-Za-z]*e") return 1
	return options ~ / -[A-Za-z]*e|errexit/
}

function first_command(code) {
	sub(/^[ \n!]*([A-Za-z_][A-Za-z0-9_]*=[^ ]* +)*/, "", code)
	return code
}

function is_definition(i) { return bare[i] ~ /^(function |[^ =]+ *[(][)])/ }

# Says what it means when a statement ends non-zero in this segment.
function kind(i,    code) {
	code = bare[i]
	if (code ~ /^![ (]/ && code !~ /&&|[|][|]/) return "tolerated"
	if (i < segments && joint[i + 1] != "") {
		if (code !~ OPENER) sub(/.*[|]/, "", code)
		code = first_command(code)
		sub(/^sudo +/, "", code)
		sub(/^\/[^ ]*\//, "", code)
		return code ~ TEST ? "tolerated" : "doubted"
	}
	gsub(/[[][[][^]]*[]][]]/, "", code)
	return code ~ /&&/ || code ~ COMMAND "! " ? "doubted" : "stopped"
}

function traits(i,    found) {
	if (joint[i] != "") found = found ",joined"
	if (is_definition(i)) return found ","
	if (reads_status[i]) found = found ",reads"
	if (bare[i] ~ COMMAND SET "([+][A-Za-z]*e|[+]o +errexit)") found = found ",lenient"
	if (bare[i] ~ "^exit" END_OF_WORD) found = found ",exits"
	return found ","
}

function first_word(i,    word) {
	word = first_command(bare[i])
	sub(/[ ;&|<>\n].*/, "", word)
	return word ~ /^(\/[-A-Za-z0-9._+\/]+|[-A-Za-z0-9._+]+)$/ ? word : ""
}

function call(step) { return "{ _firstboot " step " \"$?\" \"$-\" \"${_-}\"; } 2>/dev/null" }

# As the first part of a list, a mark that returns a failure does not trip `set -e`.
function mark(step, operator) {
	return call(step) (operator != "" ? " " operator " " : " && { : \"${_-}\"; } 2>/dev/null; ")
}

function definition(    steps) {
	steps = " >>" shell_quoted(ENVIRON["STEPS"]) " || :"
	return "{ _firstboot() { " \
		"case $1 in 1) " shell_quoted(ENVIRON["MV"]) " -f " shell_quoted(ENVIRON["ORIGINAL"]) " " shell_quoted(ENVIRON["SCRIPT"]) " || :;; esac; " \
		"command echo \"" ENVIRON["NUMBER"] " $1 $2 -$3\"" steps "; " \
		"case $1:$2 in 1:* | *:[1-9]*) " shell_quoted(ENVIRON["WC"]) " -c <" shell_quoted(ENVIRON["OUTPUT_LOG"]) steps ";; esac; " \
		"return \"$2\"; }; } 2>/dev/null; "
}

function print_marked(closed,    i, line) {
	for (i = segments; i > 0; i--) {
		line = source[first_line[i]]
		source[first_line[i]] = substr(line, 1, first_column[i] - 1) (i == 1 ? definition() : "") mark(i, joint[i]) substr(line, first_column[i])
	}
	for (i = 1; i <= rows; i++) printf "%s%s", source[i], (i < rows || closed ? "\n" : "")
	if (closed) print mark("end")
}

END {
	if (!read_shebang()) exit
	name = base_name(ENVIRON["SCRIPT"])
	gsub(/[^-A-Za-z0-9._]/, "_", name)
	number = ENVIRON["NUMBER"]
	plan("script " number " " substr(name, 1, 40) " " base_name(ENVIRON["SCRIPT"]))
	for (i = 2; i <= rows; i++) if (is_bash && source[i] ~ /shopt -s.* extglob/) shell_command = shell_command " -O extglob"
	followed = rows <= MAX_LINES + 1 # the last is what follows the last newline
	if (followed) {
		cut()
		followed = !could_notice()
	}
	for (i = 2; i <= rows; i++)
		if (bare_line[i] ~ /[|][|]|^ *(if|elif|while|until|!) /) plan("guarded " number " " i)
	closed = settled == segments && !error_line && source[rows] !~ /\\$/
	if (!(followed && (closed || error_line)) && !sets_errexit()) plan("unfollowed " number)
	if (!followed) exit
	if (error_line) {
		plan("broken " number " " (settled < segments ? first_line[segments] : error_line))
		segments = settled + 0
	} else if (is_open) {
		join_list()
		last_line[segments] = rows
	}
	for (i = 1; i <= segments; i++)
		plan("segment " number " " i " " first_line[i] " " last_line[i] " " kind(i) " " traits(i) " " first_word(i))
	if (segments) print_marked(closed)
}
