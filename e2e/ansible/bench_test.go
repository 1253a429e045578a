package ansible

import (
	"encoding/json"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"firstboot/e2e/harness"
)

const benchmarkTask = `{"node": "n1", "clone": "tpl", "name": "web1", "cores": 2, "scsi": {"scsi0": "rbd:12"},
 "ciuser": "ops", "cipassword": "correct-horse", "ipconfig": {"ipconfig0": "ip=dhcp"},
 "user_data": "#cloud-config\nruncmd: [[touch, /srv/ok]]\n", "update": true, "state": "started"}`

// BenchmarkUnchangedTask measures a task with nothing to do: the binary alone, and in a
// playbook. Ansible's own overhead is that of as many tasks of a module that only prints {}.
func BenchmarkUnchangedTask(b *testing.B) {
	const tasks = 30
	p := harness.StartProxmox(b)
	c := newController(b, append(p.Env(), "ANSIBLE_LIBRARY=.")...)
	c.write("nothing", "#!/bin/sh\n# WANT_JSON\necho '{}'\n")
	playbookOf := func(module string, count int) {
		task, _ := json.Marshal(map[string]json.RawMessage{module: json.RawMessage(benchmarkTask)})
		c.writeTasks(strings.Repeat("\n    - "+string(task), count))
	}
	playbookOf("firstboot.vm.proxmox_kvm", 1)
	c.play().changes(1)
	binary := filepath.Join(collectionsDir(b),
		"ansible_collections/firstboot/vm/plugins/modules/__firstboot_"+runtime.GOOS+"_"+runtime.GOARCH)
	arguments := c.write("arguments.json", benchmarkTask)

	var alone, ours, baseline []time.Duration
	for b.Loop() {
		p.ClearLog()
		for range tasks {
			alone = append(alone, timed(func() { c.run(binary, arguments).succeeds().says(`"changed":false`) }))
		}
		b.ReportMetric(float64(len(p.Requests()))/tasks, "requests/task")
		for range 3 {
			playbookOf("nothing", tasks)
			baseline = append(baseline, timed(func() { c.play().changes(0) })/tasks)
			playbookOf("firstboot.vm.proxmox_kvm", tasks)
			ours = append(ours, timed(func() { c.play().changes(0) })/tasks)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(medianMilliseconds(alone), "ms-binary/task")
	b.ReportMetric(medianMilliseconds(baseline), "ms-ansible/task")
	b.ReportMetric(medianMilliseconds(ours)-medianMilliseconds(baseline), "ms-beyond-ansible/task")
}

func timed(do func()) time.Duration {
	start := time.Now()
	do()
	return time.Since(start)
}

func medianMilliseconds(samples []time.Duration) float64 {
	return slices.Sorted(slices.Values(samples))[len(samples)/2].Seconds() * 1000
}
