//go:build unix

package verdict_test

import (
	"strings"
	"testing"

	"firstboot/internal/cloudinit/verdict"
)

func TestAFailureOfTheSettingsHookLastsOneBoot(t *testing.T) {
	const failures = "settings-keys Failed to apply the settings (keys): No space left on device\nsettings-network It timed out\n"
	for toolbox := range toolboxes {
		t.Run(toolbox, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t, false, toolbox)
			s.write("/failures", failures)
			s.onBoothook = func() {
				s.write("/dev/ttyS0", "")
				s.seed(proofs)
				s.write("/boothook", strings.Replace(s.read("/boothook"), "/run/firstboot-settings/", "/", 1))
				s.boothook()
			}
			check := func(want expectation) {
				s.shutDown()
				got, _ := ask(t, verdict.Watch{Reporter: true, IsInstance: isOurs, Console: consoleOf(s.read("/dev/ttyS0")), Seal: seal})
				want.check(t, got)
			}
			s.boot(ourID).runcmd().finish()
			check(expectation{
				status: verdict.Failed, detail: "could not apply the new addresses or name servers, nor replace the SSH keys",
				quotes: []string{"No space left on device"},
			})
			s.write("/failures", "")
			s.bootAgain()
			check(done)
		})
	}
}
