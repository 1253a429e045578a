package pvelab

import (
	"slices"
	"strings"
	"time"
)

// A QEMU that exits on an error does not close its RBD images. Ceph lists it as
// their watcher for 30 seconds more, which is as long as this many starts take.
const startsPerWatch = 14

// leaveWatchers follows a task's failure.
func (c *call) leaveWatchers() {
	v := c.instances[atoi(c.task.id)]
	if v == nil || !strings.Contains(c.task.exit, "QEMU exited with code") {
		return
	}
	for _, d := range v.config.drives() {
		if vol, err := c.existing(d.file()); err == nil && vol.storage.Type == "rbd" {
			c.task.watched = append(c.task.watched, vol)
		}
	}
}

// checkWatchers refuses the deletion of a watched image.
func (s *Server) checkWatchers(v *volume) error {
	for _, t := range s.tasks {
		if slices.Contains(t.watched, v) && time.Since(t.ended) < startsPerWatch*s.timing.Start {
			return refuse("rbd rm '%s' error: rbd: error: image still has watchers", v.name)
		}
	}
	return nil
}
