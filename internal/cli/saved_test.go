package cli

import (
	"strings"
	"testing"
)

func TestHowFilesAreSavedChangesNoSetting(t *testing.T) {
	metaData := func(mark, lineEnd string) string {
		saved := func(text string) string { return mark + strings.ReplaceAll(text, "\n", lineEnd) }
		inDirectory(t, "web.yaml", saved(good), "lan.yaml", saved("version: 2\n"), "id.pub",
			saved("ssh-ed25519 AAAA\n\n ssh-ed25519 BBBB \n"))
		image := run(t, "", "seed build web.yaml --network-config lan.yaml --ssh-keys id.pub -o -").gives(0).stdout
		return run(t, image, "seed show - meta-data").gives(0, "instance-id", "BBBB").stdout
	}
	want := metaData("", "\n")
	for _, form := range [][2]string{{"", "\r\n"}, {"\uFEFF", "\n"}, {"\uFEFF", "\r\n"}} {
		if got := metaData(form[0], form[1]); got != want {
			t.Errorf("with %q:\n%swant\n%s", form, got, want)
		}
	}
	run(t, "\xff\xfes\x00s\x00h\x00", "seed build --ssh-keys - -o seed.iso").gives(2, "not UTF-8")
}
