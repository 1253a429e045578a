package ansible

import (
	"testing"

	"firstboot/internal/lab/pvelab"
)

func TestCheckModeRefusesAnOldReleaseAsARunDoes(t *testing.T) {
	for _, task := range []string{
		"name: web1, state: absent, force: true", "name: web1, state: stopped", "name: web1, state: restarted",
		"name: web1, state: paused", "name: web1, state: hibernated", "name: web1, delete: memory", "name: web1, update: true, memory: 512",
		"name: idle, state: started", "name: idle, state: absent", "name: idle, state: template", "name: paused, state: started", cloneTask,
	} {
		t.Run(task, func(t *testing.T) {
			l := newLab(t, withWeb1, func(c *pvelab.Cluster) {
				c.Version, c.VMs = "7.4", append(c.VMs, pvelab.VM{ID: 121, Name: "idle"}, pvelab.VM{ID: 122, Name: "paused", Running: true})
			})
			l.ByHand("paused", "POST", "/status/suspend")
			l.refuses(task, "Proxmox VE 7.4 is too old")
			equal(t, "foreseeing a change", l.check(task).Changed, false)
		})
	}
}

func TestATaskWithNothingToDoPassesOnAnOldRelease(t *testing.T) {
	l := newLab(t, withWeb1, func(c *pvelab.Cluster) { c.Version = "7.4" })
	for _, task := range []string{"name: web1, state: current", "name: web1, state: started", "name: gone, state: absent"} {
		l.check(task).changed(false)
		l.leaves(task)
	}
}
