package cli

import (
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/lab/pvelab"
)

func TestDoctorExaminesContainers(t *testing.T) {
	const marker = "firstboot is creating this container (marker v1:abc)"
	const nic = "name=eth0,bridge=vmbr0,ip=192.0.2.7/24"
	lab := harness.StartProxmox(t, func(c *pvelab.Cluster) {
		c.ContainerTemplates = []pvelab.Container{{ID: 9100, Name: "base", Config: map[string]string{"rootfs": "rbd:1"}}}
		c.Containers = []pvelab.Container{
			{ID: 120, Name: "half", Config: map[string]string{"rootfs": "rbd:1", "description": marker, "ostype": "unmanaged"}},
			{ID: 121, Name: "box", Running: true, Config: map[string]string{"rootfs": "rbd:1", "net0": nic}},
		}
	})
	for path, change := range map[string][]string{"120": {"mp0", "rbd:vm-120-disk-9,mp=/a"}, "121": {"tty", "1"}} {
		if _, err := lab.Do("PUT", "/nodes/n1/lxc/"+path+"/config", change...); err != nil {
			t.Fatal(err)
		}
	}
	signIn(t, lab.Env())
	lab.WritesNothing(func() {
		run(t, "", "doctor").gives(0, "n2: volumes on lvm, rbd", "local:vztmpl/debian-13.tar.zst", "container 9100 (base) on n1: usable",
			"need root@pam", "pct destroy 120")
		run(t, "", "doctor 120").gives(0, "is unfinished", "The volume of mp0 is not found", "unmanaged", "The container is off")
		run(t, "", "doctor box").gives(0, "container 121 (box) on n1", "next start: tty", "192.0.2.7")
	})
}
