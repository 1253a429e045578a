# Cuts a shell script into segments: the commands between its top-level newlines,
# `;`, `&`, `&&` and `||`. This scanner only proposes a cut. Unless the text is
# plain, the script's own shell confirms it, so a mistake here cannot break a script.
#
# For each segment: first_line, first_column, last_line; joint, the operator before
# it in a list; reads_status; and bare, its text without what is quoted or nested.

BEGIN {
	MAX_QUESTIONS = 300
	COMMAND = "(^|[;&|{)\n]|(^|[ \n])(then|do|else) ) *"
	OPENER = "(^|[|])[ !\n]*(((if|for|while|until|case|select|function|[{]|[[][[])([ \n]|$))|[^ =]+ *[(][)][ \n]*[{])"
	CLOSER = "(^|[^A-Za-z0-9_])(fi|done|esac)([^A-Za-z0-9_]|$)|[})]|[]][]]"
	RESERVED = "(^|[|])[ !]*(if|for|while|until|case|select|function|coproc|time|[[][[])( |$)"
}

# Returns what the shell has against a file.
function objection(path,    command, line, said) {
	command = shell_command " -n " shell_quoted(path) " 2>&1 || echo refused"
	while ((command | getline line) > 0) said = said line "\n"
	close(command)
	return said
}

function shell_quoted(text,    parts, n, i) {
	n = split(text, parts, "'")
	text = parts[1]
	for (i = 2; i <= n; i++) text = text "'\"'\"'" parts[i]
	return "'" text "'"
}

function is_plain(text) {
	if (error_line || text ~ /\n|[$]['([]|[A-Za-z0-9_][[]|<</) return 0
	gsub(/[$][{][A-Za-z0-9_]+[}]|[<>]&[0-9]/, "x", text)
	if (text ~ /[$][{]/) return 0
	gsub(/'[^']*'|"[^"`\\]*"/, "x", text)
	gsub(/\t/, " ", text)
	return text !~ /['"`\\(){}#&;]|[|] *$/ && text !~ RESERVED
}

# Tells whether the open segment is whole where the scanner stands. In a line, the
# closing brace goes on that line, where a comment or a here-document swallows it.
function is_whole(ending,    text, i, news) {
	past_first_command = 1
	news = substr(bare[segments], asked_at + 1)
	if (bare[segments] ~ /[|][ \n]*$/ || bare[segments] ~ OPENER && news !~ CLOSER) return 0
	asked_at = length(bare[segments])
	for (i = first_line[segments]; i < row; i++) text = text source[i] "\n"
	text = substr(text substr(source[row], 1, column - 1), first_column[segments])
	if (is_plain(text)) return 1
	if (error_line && row > error_line || ++questions > MAX_QUESTIONS) return 0
	printf "{ :\n%s%s}\n", text, ending >ENVIRON["SCRATCH"]
	close(ENVIRON["SCRATCH"])
	return objection(ENVIRON["SCRATCH"]) == ""
}

function begin_segment() {
	is_open = 1
	first_line[++segments] = row
	first_column[segments] = column
	joint[segments] = next_joint
	bare[segments] = next_joint = ""
	reads_status[segments] = past_first_command = asked_at = 0
}

# A list that runs in the background is one segment, or its marks would be out of order.
function join_list() {
	for (; joint[segments] != ""; segments--) bare[segments - 1] = bare[segments - 1] joint[segments] bare[segments]
}

# To dash, `&>` is not a redirection.
function ampersand_detaches() {
	if (detaches == "") detaches = system(shell_command " -c 'false &>/dev/null'") == 0
	return detaches
}

function end_segment(operator) {
	if (operator == "&") join_list()
	last_line[segments] = row
	next_joint = length(operator) == 2 ? operator : ""
	is_open = 0
}

# Passes over some characters, which stand for `meaning`.
function pass(count, meaning) {
	if (!depth && is_open) bare[segments] = bare[segments] meaning
	if (!depth) bare_line[row] = bare_line[row] meaning
	column += count
}

function enter(count, context, meaning) {
	pass(count, meaning)
	within[++depth] = context
}

function leave(count) {
	column += count
	depth--
}

function scan_dollar(rest, quoted) {
	if (rest ~ /^[$][{]?[?]/ && !past_first_command) reads_status[segments] = 1
	if (rest ~ /^[$][(][(]/) { enter(2, "arithmetic", "$"); enter(1, "arithmetic") }
	else if (rest ~ /^[$][(]/) enter(2, "(", "$")
	else if (rest ~ /^[$][{]/) enter(2, quoted ? "quoted {" : "{", "$")
	else if (rest ~ /^[$]'/ && !quoted && is_bash) enter(2, "$'", "$")
	else pass(rest ~ /^[$][$#]/ ? 2 : 1, "$")
}

function scan_heredoc(rest,    word) {
	if (!match(rest, /^<<-?[ \t]*('[^']*'|"[^"]*"|\\.|[^ \t;&|<>()'"\\])+/)) return pass(2, "<<")
	word = substr(rest, 1, RLENGTH)
	pass(RLENGTH, "<<$")
	strips_tabs[++heredocs] = word ~ /^<<-/
	sub(/^<<-?[ \t]*/, "", word)
	gsub(/['"\\]/, "", word)
	delimiter[heredocs] = word
}

function scan_operator(rest,    operator) {
	match(rest, /^(&&|[|][|]|;;&?|;&|&>|[|]&|.)/)
	operator = substr(rest, 1, RLENGTH)
	if (!depth && operator == "&>" && joint[segments] != "" && ampersand_detaches()) join_list()
	bare_line[row] = bare_line[row] (operator == "||" ? operator : "")
	if (depth || heredocs || operator !~ /^(&&|[|][|]|;|&)$/ || !is_whole("; ")) return pass(length(operator), operator)
	end_segment(operator)
	pass(length(operator), operator)
}

function scan_code(rest, c) {
	if (match(rest, /^[ \t]+/)) return pass(RLENGTH, " ")
	if (c == "#" && escaped_to != row ":" column && (column == 1 || substr(source[row], column - 1, 1) ~ /[ \t;&|()]/))
		return pass(length(rest), "")
	if (!is_open) begin_segment()
	# A word is the same with quotes, which cloud-init gives to each of a list.
	if (match(rest, /^('[-A-Za-z0-9_.\/+[]+'|"[-A-Za-z0-9_.\/+[]+")/))
		pass(RLENGTH, rest ~ /^.(if|for|while|until|case|select|function|[[][[])['"]/ ? "$" : substr(rest, 2, RLENGTH - 2))
	else if (c ~ /['"`]/) enter(1, c, "$")
	else if (c == "$") scan_dollar(rest, 0)
	else if (rest ~ /^[(][(]/) enter(1, "arithmetic", "(())")
	else if (c == "(") enter(1, c, "()")
	else if (c == ")" && depth) leave(1)
	else if (match(rest, /^(<<<|[<>]&|>[|])/)) pass(RLENGTH, ">")
	else if (rest ~ /^<</) scan_heredoc(rest)
	else if (c ~ /[;&|]/) scan_operator(rest)
	else { match(rest, /^.[^ \t'"`$()<>;&|\\]*/); pass(RLENGTH, substr(rest, 1, RLENGTH)) }
}

function scan_quoted(rest, c, context) {
	if (c == substr(context, length(context)) && context ~ /['"`]$/ || c == "}" && context ~ /[{]/ || c == ")" && context == "arithmetic") leave(1)
	else if (context ~ /['`]/) column += match(rest, /^[^'`\\]+/) ? RLENGTH : 1
	else if (c == "$") scan_dollar(rest, context != "{")
	else if (c ~ /["`]/ || c == "'" && context == "{") enter(1, c)
	else if (c == "(" && context == "arithmetic") enter(1, context)
	else column += match(rest, /^[^'"`$()}\\]+/) ? RLENGTH : 1
}

# Scans a line, and tells whether its end is one for the shell too.
function scan_line(    rest, c, context) {
	for (column = 1; (rest = substr(source[row], column)) != ""; ) {
		c = substr(rest, 1, 1)
		context = depth ? within[depth] : "("
		if (c == "\\" && context != "'") {
			if (rest == c) {
				if (source[row] ~ /[^ \t].$/) escaped_to = (row + 1) ":1"
				return 0
			}
			if (!is_open) begin_segment()
			pass(2, "$")
			escaped_to = row ":" column
		} else if (context == "(") scan_code(rest, c)
		else scan_quoted(rest, c, context)
	}
	return !depth || within[depth] == "("
}

function skip_heredocs(    i, line) {
	for (i = 1; i <= heredocs; i++)
		while (row < rows) {
			line = source[++row]
			is_data[row] = 1
			if (strips_tabs[i]) sub(/^\t+/, "", line)
			if (line == delimiter[i]) break
		}
	heredocs = 0
	column = length(source[row]) + 1
}

# The shell reads to the end of a line before it runs any of it. So `settled`
# counts the segments that it runs before it meets a syntax error.
function cut(    said) {
	said = objection(ENVIRON["SCRIPT"])
	if (said != "") error_line = match(said, /: (line )?[0-9]+: /) ? substr(said, RSTART, RLENGTH) : rows
	gsub(/[^0-9]/, "", error_line)
	error_line += 0
	for (row = 2; row <= rows; row++) {
		if (!scan_line()) continue
		skip_heredocs()
		if (is_open && !depth && is_whole("\n")) end_segment("\n")
		pass(0, "\n")
		if (!is_open && next_joint == "") settled = segments
	}
}
