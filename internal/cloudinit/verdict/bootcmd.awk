# cloud-init writes bootcmd to a temporary script and runs it at once, so it cannot be
# marked. The shell's complaints are looked up in cloud-config.txt, which PyYAML wrote.

BEGIN { BOOTCMD_COMPLAINT = "^/(var/tmp/cloud-init|run/cloud-init/tmp)/[^:]*[.]sh: (line )?[0-9]+: " }

file == "config" {
	if (/^[^- ]/) in_bootcmd = $0 == "bootcmd:"
	else if (in_bootcmd && /^- /) entry[++entries] = substr($0, 3)
	else if (in_bootcmd) entry[entries] = entry[entries] "\n" $0
}

# Undoes the folding of an entry. Quotes and escapes that do not end a line may stay.
function unfolded(text) {
	sub(/^ +/, "", text)
	sub(/\n+$/, "", text)
	if (sub(/^- /, "", text)) gsub(/[|&;]|\n *- /, " ", text) # words, which cloud-init quotes
	if (text ~ /^"/) {
		gsub(/\\\n *\\?/, "", text)
		gsub(/\\\\/, "/", text)
		gsub(/\\n/, "\n", text)
	} else {
		gsub(/\n +/, "\n ", text)
		gsub(/\n /, " ", text)
	}
	if (sub(/^['"]/, "", text)) sub(/['"]$/, "", text)
	return text
}

function rule_on_bootcmd(complaint,    i, script, lines, n, name) {
	script = "#!/bin/sh"
	for (i = 1; i <= entries; i++) if (entry[i] != "null") script = script "\n" unfolded(entry[i])
	split(script, lines, "\n")
	n = line_of(complaint)
	name = complaint
	sub(BOOTCMD_COMPLAINT, "", name)
	if (!sub(/: (command )?not found$/, "", name)) return lines[n] ~ /[|][|]/ ? "tolerated" : "unknown"
	if (!index(lines[n], name)) return "unknown" # it is vendor-data's, or the image's
	if (lines[n] ~ /[|][|]/ || lines[n + 1] ~ /[$][?]/) return "tolerated"
	sub(/^[ \t]+/, "", lines[n])
	if (lines[n] ~ /[|;]|(^|[^<>])&/ || index(lines[n] " ", name " ") != 1) return "unknown"
	add("stopped", "bootcmd:" n "::127", MAX_PLACES)
	return "stopped"
}
