package verdict

import (
	"regexp"
	"slices"
	"strings"
	"time"
)

// What cloud-init writes in its logs, from 22.4 on. The reporter is given these
// patterns too, so they keep to what every awk knows: no backslashes, no {n}.
var (
	bootBanner    = regexp.MustCompile(`running 'init-local' at .*`)
	stageBanner   = regexp.MustCompile(`^Cloud-init v[.] `)
	warningPrefix = regexp.MustCompile(`^[-0-9]+ [0-9:,]+ - [^ ]+[[](WARNING|ERROR|CRITICAL)[]]: `)
	moduleStart   = regexp.MustCompile(`: start: [a-z-]+/config-([^:]+)`)
	moduleFailure = regexp.MustCompile(`^Running module ([^ ]+) .*failed$`)
	userDataDone  = regexp.MustCompile(`: finish: modules-final(: SUCCESS|/config-scripts.user: SUCCESS.* ran successfully)`)
	// 25.1.4 logs nothing of a signal but the stack.
	terminated = regexp.MustCompile(`[]]: (Cloud-init [^ ]+ received SIG|Received signal [^ ]+ resulting in exit|  Filename: )`)
	// With package_reboot_if_required, cloud-init reboots and takes up its work again.
	plannedReboot = regexp.MustCompile(`[]]: ([*]+WARNING[*]+ )?Rebooting after upgrade or install`)

	shellComplaint = regexp.MustCompile(`^/var/lib/cloud/[^:]*/scripts/[^:]+: (line )?[0-9]+: `)
	noise          = regexp.MustCompile(`^( *$|ci-info:|(Ign|Get|Hit):|Reading |Building |[+|].*[+|]$|` +
		`Generating public/private|Your (identification|public key) has been|The key( fingerprint|'s randomart)|SHA256:)`)

	anyReboot   = regexp.MustCompile(rebootCommand + `([ ';&|]|$)`)
	finalReboot = regexp.MustCompile(rebootCommand + `([ '][^;&|]*)?$`)
)

const rebootCommand = `(^|[;&|])[ ']*(sudo[ ']+)?(/[a-z/]*/)?(systemctl[ ']+)?(reboot|poweroff|shutdown|halt)`

// contextLines is how many lines of output are quoted before each failure.
const contextLines = 6

var (
	instanceChoice = regexp.MustCompile(`will now be targeting instance id: (.*)[.] new=(True|False)$`)
	scriptsSkipped = regexp.MustCompile(`[]]: config-scripts.user already ran`)
)

// boot is one boot's part of cloud-init.log.
type boot struct {
	banner       string // unique, and in the output log too
	began, ended time.Time
	instanceID   string
	newInstance  bool
	skipped      bool // the instance had run its scripts before
	module       string
	done         bool // all of user-data was run
	terminated   bool
	planned      bool
	warnings     []string
}

// resumes reports whether the next boot carries on with this one's work.
func (b *boot) resumes() bool { return b.planned && !b.done }

func parseBoots(log string) []*boot {
	var boots []*boot
	for line := range strings.SplitSeq(log, "\n") {
		if strings.Contains(line, "init-local") {
			if banner := bootBanner.FindString(line); banner != "" {
				boots = append(boots, &boot{banner: banner, began: timeOf(line)})
			}
		}
		if len(boots) > 0 {
			boots[len(boots)-1].read(line)
		}
	}
	return boots
}

func (b *boot) read(line string) {
	if at := timeOf(line); !at.IsZero() {
		b.ended = at
	}
	if b.terminated { // what follows is about the signal
		return
	}
	if choice := instanceChoice.FindStringSubmatch(line); choice != nil {
		b.instanceID = choice[1]
		b.newInstance = b.newInstance || choice[2] == "True"
	}
	if start := moduleStart.FindStringSubmatch(line); start != nil {
		b.module = start[1]
	}
	b.skipped = b.skipped || scriptsSkipped.MatchString(line)
	b.done = b.done || userDataDone.MatchString(line)
	b.planned = b.planned || plannedReboot.MatchString(line)
	b.terminated = terminated.MatchString(line)
	if prefix := warningPrefix.FindString(line); prefix != "" && !b.terminated {
		b.warnings = append(b.warnings, line[len(prefix):])
	}
}

// timeOf returns the time at the start of a line, or the zero time.
func timeOf(line string) time.Time {
	const layout = "2006-01-02 15:04:05,000"
	at, _ := time.Parse(layout, line[:min(len(line), len(layout))])
	return at
}

// firstBoot returns the boots in which the instance of the log's last boot did
// its first work (one, or more after planned reboots), and those that followed.
func firstBoot(boots []*boot, instanceID string) (first, later []*boot) {
	start := len(boots)
	for start > 0 && (boots[start-1].instanceID == instanceID || boots[start-1].instanceID == "") {
		start--
		if boots[start].newInstance {
			break
		}
	}
	end := min(start+1, len(boots))
	for end < len(boots) && boots[end-1].resumes() {
		end++
	}
	return boots[start:end], boots[end:]
}

// outputOf returns the lines that the given boots added to cloud-init-output.log.
func outputOf(log string, boots []*boot) []string {
	_, since, _ := strings.Cut(log, boots[0].banner)
	var lines []string
	remaining := len(boots)
	for line := range strings.SplitSeq(since, "\n") {
		if bootBanner.MatchString(line) {
			remaining--
			if remaining == 0 {
				break
			}
		}
		lines = append(lines, line)
	}
	return lines
}

// readOutput keeps the shell's complaints, the lines before each failure of a
// module, and the last lines of a boot that was cut short.
func (e *evidence) readOutput(lines []string) {
	var kept, recent []int
	for i, line := range lines {
		prefix := warningPrefix.FindString(line)
		switch {
		case prefix != "":
			if moduleFailure.MatchString(line[len(prefix):]) {
				kept, recent = append(kept, recent...), nil
			}
		case stageBanner.MatchString(line):
			recent = nil
		case shellComplaint.MatchString(line):
			e.addSign(scriptError)
			kept = append(kept, i)
		case !noise.MatchString(line):
			recent = append(recent, i)
			recent = recent[max(0, len(recent)-contextLines):]
		}
	}
	if e.state == interrupted {
		kept = append(kept, recent...)
	}
	slices.Sort(kept)
	for _, i := range kept[max(0, len(kept)-maxOutput):] {
		e.output = append(e.output, lines[i])
	}
}

// endsWithReboot reports whether a script's last command, and no other, reboots.
func endsWithReboot(script string) bool {
	reboots, last := 0, ""
	for line := range strings.SplitSeq(script, "\n") {
		if line := strings.TrimSpace(line); line != "" && line[0] != '#' {
			last = line
			if anyReboot.MatchString(line) {
				reboots++
			}
		}
	}
	return reboots == 1 && finalReboot.MatchString(last)
}
