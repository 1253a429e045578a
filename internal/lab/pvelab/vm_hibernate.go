package pvelab

import (
	"cmp"
	"fmt"
	"time"

	"firstboot/internal/lab/guest"
)

// hibernate is a suspend to disk. The guest is kept paused, and its state's volume stays blank.
func (c *call) hibernate(v *instance) (any, error) {
	st, err := c.storageOn(c.node, cmp.Or(c.text("statestorage"), c.stateStorage(v)))
	if err := cmp.Or(
		refuseIf(c.ha.manages(v.id), "Cannot suspend HA managed VM to disk"),
		c.requireOnVM("VM.Config.Disk"),
		refuseIf(len(v.config.family("hostpci")) > 0, "cannot suspend VM to disk due to passed-through PCI device(s), "+
			"which lack the possibility to save/restore their internal state"),
		err,
	); err != nil {
		return nil, err
	}
	if err := c.require("/storage/"+st.Name, "Datastore.AllocateSpace"); err != nil {
		return nil, err
	}
	return c.forkOnInstance("qmsuspend", func(c *call, v *instance) error {
		if err := c.checkLock(v); err != nil {
			return err
		}
		if err := c.workLocked(v, "suspending", c.timing.OtherTasks); err != nil {
			return err
		}
		a := allocation{storage: st, owner: v.id, size: int64(2*v.config.memoryMiB()+500) << 20}
		a.name = fmt.Sprintf("vm-%d-state-suspend-%s", v.id, time.Now().Format(time.DateOnly))
		if st.files {
			a.name += ".raw"
		}
		state, err := c.allocate(a)
		if err != nil {
			return err
		}
		if err := c.withGuest(v, guest.Guest.Pause); err != nil {
			state.discard()
			return err
		}
		v.hibernated, v.process = v.process, nil
		v.config["lock"], v.config["vmstate"] = "suspended", state.volid()
		c.logf("State saved, quitting")
		return nil
	})
}

// stateStorage prefers a shared storage among those of the VM's disks.
func (s *Server) stateStorage(v *instance) string {
	var shared, local string
	for _, d := range v.config.drives() {
		if st, err := s.storage(d.storageName()); err != nil || d.isCDROM() {
			continue
		} else if st.Shared {
			shared = cmp.Or(shared, st.Name)
		} else {
			local = cmp.Or(local, st.Name)
		}
	}
	return cmp.Or(v.config["vmstatestorage"], shared, local, "local")
}

// wake is the start of a hibernated VM. Pending changes stay so.
func (c *call) wake(v *instance) error {
	c.logf("Resuming suspended VM")
	if err := c.work(c.timing.Start); err != nil {
		return err
	}
	state := v.config["vmstate"]
	delete(v.config, "lock")
	delete(v.config, "vmstate")
	v.process, v.hibernated = v.hibernated, nil
	v.process.pid, v.process.state = c.newPID(), "running"
	return cmp.Or(c.withGuest(v, guest.Guest.Resume), c.free(state))
}

// dropHibernated ends the guest of a VM that will never be woken.
func (s *Server) dropHibernated(v *instance) error {
	p := v.hibernated
	v.hibernated = nil
	if p == nil {
		return nil
	}
	return s.unlocked(p.guest.Kill)
}
