//go:build unix

package verdict_test

import (
	"testing"

	"firstboot/internal/cloudinit/verdict"
)

func TestAReportOfANewerFormatIsRefused(t *testing.T) {
	const line = "firstboot/3 30 report anything=new id=" + ourID + "\n"
	for _, w := range []verdict.Watch{{Console: consoleOf(line)}, {Store: storeOf(verdict.StoreKey + "=" + line)}} {
		w.Reporter, w.IsInstance = true, isOurs
		got, _ := ask(t, w)
		expectation{status: verdict.Unverified, detail: "A newer firstboot"}.check(t, got)
	}
}
