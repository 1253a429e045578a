package modelguest

import (
	"testing"
	"testing/synctest"
	"time"

	"firstboot/internal/lab/guest"
)

func TestConsole(t *testing.T) {
	const start, keys, end = "running 'init-local'", "BEGIN SSH HOST KEY FINGERPRINTS", " finished at "
	onRig(t, "a failed first boot, and the next", guest.Traits{}, func(r *rig) {
		r.boot("#!/bin/sh\nexit 1", "")
		r.expect(r.listen("", 0), start, keys, "256 SHA256:", end, "FAILED")
		r.expect(r.listen("", 0), "not "+start)
		_ = r.Reset()
		synctest.Wait()
		r.expect(r.listen("", 0), start, end, "not "+keys, "not FAILED")
	})
	onRig(t, "a reboot from the first boot", guest.Traits{}, func(r *rig) {
		r.boot("#cloud-config\npower_state: {mode: reboot}", "")
		time.Sleep(time.Second)
		r.expect(r.listen("", 0), start, keys, end, start, end)
	})
	onRig(t, "a late terminal", guest.Traits{}, func(r *rig) {
		r.boot("", "")
		time.Sleep(silentStart + time.Second)
		if got := r.listen("typed\r", 0); got != "typed\r\ntemplate login: " {
			r.Errorf("it shows %q", got)
		}
	})
	onRig(t, "a terminal after the agent has shown the report", guest.Traits{}, func(r *rig) {
		r.boot("#!/bin/sh\nexit 1", secondReporter)
		if _, err := r.Agent(r.Context(), "guest-file-open", mapping{"path": reportFile}); err != nil {
			r.Fatal(err)
		}
		r.expect(r.listen("", 0), "state=finished", "not state=running")
	})
	onRig(t, "no cloud-init", guest.Traits{NoCloudInit: true}, func(r *rig) {
		r.boot("", "")
		if got := r.listen("", 0); got != "\r\nDebian GNU/Linux 13 template ttyS0\r\n\r\ntemplate login: " {
			r.Errorf("it shows %q", got)
		}
	})
}
