package verdict

import (
	"regexp"
	"strconv"
	"strings"

	"firstboot/internal/cloudinit/userdata"
)

// command is a statement of one of the user's scripts, as the reporter names it.
type command struct {
	script  string
	line    int
	program string // empty unless it is installed in the guest, and so no secret
	status  string // empty while it runs, or when it is not known
}

const maxCommands = 20

var commandField = regexp.MustCompile(`^([\w.-]{1,40}):([0-9]{1,7}):([\w.+-]{0,30})(?::([0-9]{0,3}))?$`)

func parseCommands(list string) (commands []command) {
	for field := range strings.SplitSeq(list, ",") {
		if match := commandField.FindStringSubmatch(field); match != nil {
			line, _ := strconv.Atoi(match[2]) // the pattern admits only digits
			commands = addOnce(commands, command{match[1], line, match[3], match[4]}, maxCommands)
		}
	}
	return commands
}

// module is the one of cloud-init that runs the command.
func (c command) module() string {
	if c.script == "bootcmd" {
		return c.script
	}
	return "scripts-user"
}

// name gives a command's place in the documents, or else in the guest's script.
func (w *Watch) name(c command) string {
	var place string
	if w.Documents != nil {
		place = userdata.Locate(*w.Documents, c.script, c.line)
	}
	switch {
	case place != "":
	case c.script == "runcmd" || c.script == "bootcmd":
		place = "line " + strconv.Itoa(c.line-1) + " of " + c.script // cloud-init puts a line of its own first
	default:
		place = "line " + strconv.Itoa(c.line) + " of the script " + c.script
	}
	if c.program == "" {
		return place
	}
	return "`" + c.program + "` at " + place
}

// endings says how commands ended.
func (w *Watch) endings(commands []command) string {
	const shown = 5
	var endings []string
	for _, c := range commands[:min(len(commands), shown)] {
		ending := " ended with an error"
		if c.status != "" {
			ending = " ended with status " + c.status
		}
		endings = append(endings, w.name(c)+ending)
	}
	return strings.Join(endings, "; ")
}

// whereabouts completes a sentence on cloud-init with its module and command, as far as they are known.
func (w *Watch) whereabouts(e evidence) string {
	names := moduleNames([]string{e.module})
	if len(names) == 0 {
		return ""
	}
	text := " in its module " + names[0]
	if last := len(e.steps) - 1; last >= 0 && e.steps[last].module() == names[0] {
		text += ", running " + w.name(e.steps[last])
	}
	return text
}
