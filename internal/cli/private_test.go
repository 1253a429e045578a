package cli

import (
	"os"
	"runtime"
	"strings"
	"testing"
)

func TestSeedBuildMakesAnExistingFilePrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("files have no mode")
	}
	inDirectory(t, "web.yaml", good, "seed.iso", strings.Repeat("old", 1<<20))
	run(t, "", "seed build web.yaml -o seed.iso").gives(0)
	if info, err := os.Stat("seed.iso"); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the image is %v, %v", info.Mode(), err)
	}
	if image, _ := os.ReadFile("seed.iso"); string(image) != run(t, "", "seed build web.yaml -o -").stdout {
		t.Error("the image keeps some of the old file")
	}
}

func TestExcerptHidesASecretThatReachesIntoIt(t *testing.T) {
	secret := strings.Repeat("sé", 100)
	text, caret := excerpt(secret+" x "+secret, 202, []string{secret})
	if stars := strings.Repeat("*", 68); text != "*"+stars+" x "+stars || caret != 70 {
		t.Errorf("excerpt = %q, %d", text, caret)
	}
}

func TestCheckQuotesNoLineWhenSecretsAreOverBudget(t *testing.T) {
	document := "#cloud-config\npasword: hunter22\nfinal_message: " + strings.Repeat("token=a ", 1<<19)
	if r := run(t, document, "check").gives(0, "2:1: warning"); strings.Contains(r.stdout, "hunter22") {
		t.Error(r.stdout)
	}
}
