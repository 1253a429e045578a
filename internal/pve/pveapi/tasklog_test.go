package pveapi

import (
	"slices"
	"strings"
	"testing"
)

func TestWhatIsQuotedFromATasksLog(t *testing.T) {
	for _, c := range []struct{ name, log, want string }{
		{"a script's reason", "generating cloud-init ISO|no physical interface|kvm: " +
			"script failed|TASK ERROR: exit", "no physical interface|kvm: script failed"},
		{"a hook's reason", "a|b|c|hook: no licence|TASK ERROR: exit", "b|c|hook: no licence"},
		{"an error before the tidying", "ERROR: no space|a|b|c|d|TASK ERROR: exit", "ERROR: no space|b|c|d"},
		{"a signed URL", "downloading https://h/i?sig=s to /f|Location: " +
			"/j?sig=s [following]|Connection refused|TASK ERROR: exit", "Connection refused"},
		{"the request and progress", "update VM 100: -description s|transferred 1 B of 2 B|TASK ERROR: exit", ""},
	} {
		if got := strings.Join(reasonsIn(strings.Split(c.log, "|"), "exit"), "|"); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
	log := []string{
		"a", "WARN: not all UEFI 2023", "certificates are enrolled.", "", "Run qm.", "WARN: second", "generating cloud-init ISO",
		"b", "WARN: third", "TASK WARNINGS: 3",
	}
	if got, want := warningsIn(log), []string{
		"WARN: not all UEFI 2023\ncertificates are enrolled.\nRun qm.", "WARN: second", "WARN: third",
	}; !slices.Equal(got, want) {
		t.Errorf("the warnings are %q, want %q", got, want)
	}
}

func TestOnlyAVanishedDirectoryRepeatsATransfer(t *testing.T) {
	const scp = "import failed: /usr/bin/scp: failed to upload file a to b"
	for _, c := range []struct {
		kind, exit string
		log        []string
		want       bool
	}{
		{"imgcopy", scp, []string{`dest open "b": No such file or directory`}, true},
		{"imgcopy", scp, nil, true},
		{"imgcopy", scp, []string{`write remote "b": Failure`}, false},
		{"imgcopy", "import failed: cp: error writing 'b': No space left on device", nil, false},
		{"download", "download failed: exit code 8", nil, false},
		{"qmstart", "No such file or directory", nil, false},
	} {
		if err := (&TaskError{UPID("UPID:n1:1:1:1:" + c.kind + "::u:"), c.exit, c.log}); DirectoryVanished(err) != c.want {
			t.Errorf("%v: want %v", err, c.want)
		}
	}
}
