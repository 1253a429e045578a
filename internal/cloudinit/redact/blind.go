package redact

import "regexp"

const (
	unitName    = `[\w@.-]+\.(?:service|socket|timer|target|mount)`
	packageName = `[a-z0-9][a-z0-9.+_-]*`
)

// safeShapes are messages in which the first group is harmless whatever it says.
var safeShapes = []*regexp.Regexp{
	regexp.MustCompile(`^(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d{3} - \w+\.py)\[[A-Z]+\]:`),
	regexp.MustCompile(`\b(?:Failed to (?:start|stop|restart|reload|enable|disable)|Unit|Unit file|Job for|` +
		`systemctl status|journalctl -xeu) (` + unitName + `)\b`),
	regexp.MustCompile(`^(?:E: Unable to locate package|No match for argument:|Error: Unable to find a match:) (` + packageName + `)$`),
	regexp.MustCompile(`^E: Package '(` + packageName + `)' has no installation candidate`),
	regexp.MustCompile(`\binstall (?:the following )?packages: [\[{]((?:'` + packageName + `'(?:, )?)+)[\]}]`),
}

// missingCommand finds the name in a shell's complaint. It may be a piece of a
// password, and so is hidden even if it is an ordinary word.
var missingCommand = regexp.MustCompile(`(\S+): (?:command )?not found$`)

// maxPunctuation is how many marks a chunk may have in a row: `commands'))`.
const maxPunctuation = 5

// blindLines hides each chunk of text that is not safe as a whole.
func blindLines(lines []string) (clean []string) {
	for _, line := range lines {
		safe, hidden := make(cover, len(line)), make(cover, len(line))
		for _, shape := range safeShapes {
			for _, match := range shape.FindAllStringSubmatchIndex(line, -1) {
				safe.mark(span{match[2], match[3]})
			}
		}
		if match := missingCommand.FindStringSubmatchIndex(line); match != nil {
			hidden.mark(span{match[2], match[3] + len(":")})
		}
		speaks := false
		for chunk := range spansOf(line, inChunk) {
			if !isSafe(chunk.of(line), safe[chunk.start:chunk.end]) {
				hidden.mark(chunk)
			}
			speaks = speaks || !hidden[chunk.start] && hasWord.MatchString(chunk.of(line))
		}
		if speaks {
			clean = append(clean, hidden.replace(line))
		}
	}
	return clean
}

var hasWord = regexp.MustCompile(`[A-Za-z]{2}`)

func isSafe(chunk string, safe cover) bool {
	marks, numbers, end := 0, 0, 0
	for term := range terms(chunk) {
		marks, end = max(marks, term.start-end), term.end
		switch text := term.of(chunk); {
		case safe.has(term):
		case !isCommon(text):
			return false
		case smallNumber.MatchString(text):
			numbers++
		}
	}
	return numbers <= 1 && max(marks, len(chunk)-end) <= maxPunctuation
}
