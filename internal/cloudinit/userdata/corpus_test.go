package userdata

import (
	"os"
	"slices"
	"strings"
	"testing"

	"firstboot/internal/diag"
)

// A sample is a document of testdata, with the judgement that it must get.
type sample struct {
	kind           Kind
	text           string
	gravest, words string
}

func corpus(t testing.TB) (samples []sample) {
	t.Helper()
	for _, file := range []struct {
		name, header string
		kind         Kind
	}{
		{"cloud-config.txt", "#cloud-config\n", UserData},
		{"user-data.txt", "", UserData},
		{"network-config.txt", "", NetworkConfig},
	} {
		data, err := os.ReadFile("testdata/" + file.name)
		if err != nil {
			t.Fatal(err)
		}
		for _, section := range strings.Split(string(data), "=== ")[1:] {
			title, text, _ := strings.Cut(section, "\n")
			gravest, words, _ := strings.Cut(title, " ")
			samples = append(samples, sample{file.kind, file.header + text, gravest, words})
		}
	}
	return samples
}

func gravest(fs []Finding) string {
	switch {
	case len(fs) == 0:
		return "ok"
	case slices.ContainsFunc(fs, func(f Finding) bool { return f.Severity == diag.Error }):
		return "error"
	}
	return "warning"
}

func (s sample) check(t *testing.T) {
	t.Helper()
	fs := Check(s.kind, []byte(s.text))
	says := func(f Finding) bool { return f.Severity.String() == s.gravest && strings.Contains(f.String(), s.words) }
	if gravest(fs) != s.gravest || s.gravest != "ok" && !slices.ContainsFunc(fs, says) {
		t.Errorf("%.600s\nwant %s %q\ngot  %s %q", s.text, s.gravest, s.words, gravest(fs), fs)
	}
}

func TestCorpus(t *testing.T) {
	for _, s := range corpus(t) {
		s.check(t)
	}
}

func TestHowAFileIsSavedChangesNothing(t *testing.T) {
	for _, s := range corpus(t) {
		want := Check(s.kind, []byte(s.text))
		for form, text := range map[string]string{
			"CRLF":            strings.ReplaceAll(s.text, "\n", "\r\n"),
			"byte order mark": byteOrderMark + s.text,
			"base64":          encoded(s.text),
			"gzip and base64": encoded(zipped(s.text)),
		} {
			if got := Check(s.kind, []byte(text)); !slices.Equal(got, want) {
				t.Errorf("%s\nwith %s: %q\nwant %q", s.text, form, got, want)
			}
		}
	}
}

func TestFindingsQuoteNoValue(t *testing.T) {
	for _, s := range corpus(t) {
		for _, f := range Check(s.kind, []byte(s.text)) {
			if strings.Contains(f.String(), "hunter22") || strings.Contains(f.String(), "123456") {
				t.Errorf("a password is in %q", f)
			}
		}
	}
}
