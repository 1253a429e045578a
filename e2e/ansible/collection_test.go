package ansible

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"firstboot/e2e/harness"
	"firstboot/internal/lab/pvelab"
)

func TestArchiveInstallsAndIsDocumented(t *testing.T) {
	t.Parallel()
	p := harness.StartProxmox(t, withWeb1)
	c := newController(t, p.Env()...)
	build := buildScript(t, t.TempDir(), "--all")
	build.Env = append(build.Env, "ANSIBLE_HOME="+c.dir, "LC_ALL=C.UTF-8", "VERSION=1.2.3", "DIST_DIR="+c.dir,
		"ANSIBLE_GALAXY="+program(t, "ansible-galaxy"), "PLATFORMS="+runtime.GOOS+"_"+runtime.GOARCH)
	if text, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v:\n%s", err, text)
	}

	c.env = append(c.env, "ANSIBLE_COLLECTIONS_PATH="+filepath.Join(c.dir, "collections"))
	c.run(program(t, "ansible-galaxy"), "collection", "install", "--offline", "firstboot-vm-1.2.3.tar.gz").succeeds()
	c.run(program(t, "ansible-doc"), "firstboot.vm.proxmox_kvm").succeeds().
		says("user_data", "PROXMOX_HOST", "first_boot_status", "EXAMPLES").omits("WARNING")
	c.run(program(t, "ansible-doc"), "firstboot.vm.proxmox").succeeds().
		says("mount_volumes", "PROXMOX_HOST", "ipv4_address", "EXAMPLES").omits("WARNING")
	c.run(program(t, "ansible-doc"), "--list", "firstboot.vm").succeeds().
		says("firstboot.vm.proxmox_kvm Manage", "firstboot.vm.proxmox Manage").omits("WARNING", runtime.GOARCH)
	c.writeTasks(`
    - firstboot.vm.proxmox_kvm: {name: web1, state: current}`)
	c.play("-v").changes(0).says(`"status": "running"`)
}

// overSSH has Ansible's own SSH connection reach this machine, through a stand-in for the client that runs the command.
func overSSH(c *controller, remotePath string) {
	ssh := c.write("ssh", "#!/bin/sh\nfor command; do :; done\nPATH="+remotePath+":$PATH exec sh -c \"$command\"\n")
	c.write("hosts", "jump ansible_python_interpreter=/no/python\n")
	c.env = append(c.env, "ANSIBLE_INVENTORY=hosts", "ANSIBLE_SSH_EXECUTABLE="+ssh, "ANSIBLE_SSH_TRANSFER_METHOD=piped")
}

// filesWith lists the files below dir that hold a secret.
func filesWith(dir, secret string) (found []string) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		// Ansible's files come and go meanwhile.
		if content, err := os.ReadFile(path); err == nil && bytes.Contains(content, []byte(secret)) {
			found = append(found, path)
		}
		return nil
	})
	return found
}

func TestRemoteHost(t *testing.T) {
	t.Parallel()
	p := harness.StartProxmox(t)
	c := newController(t, append(p.Env(), "ANSIBLE_KEEP_REMOTE_FILES=1", "GUEST_PASSWORD=correct-horse")...)
	overSSH(c, c.dir)
	c.write("site.yml", `
- hosts: jump
  gather_facts: false
  tasks:
    - firstboot.vm.proxmox_kvm: {clone: tpl, name: web1, cipassword: "{{ lookup('env', 'GUEST_PASSWORD') }}"}`)
	p.OnWrite(func(pvelab.Request, pvelab.Moment) {
		if files := filesWith(c.dir, "correct-horse"); files != nil {
			t.Errorf("the password is in %v", files)
		}
	})
	c.play("-vvvv").changes(1).says("VALUE_SPECIFIED_IN_NO_LOG_PARAMETER").omits("correct-horse")
	hasConfig(t, p, "web1", "cipassword", `\$5\$.+`)
	if files, _ := filepath.Glob(filepath.Join(c.dir, "remote", "*", "args")); len(files) != 1 {
		t.Errorf("the arguments files are %v, want the empty one that points to standard input", files)
	}

	c.write("uname", "#!/bin/sh\necho Welcome; echo FreeBSD riscv64\n")
	c.play().fails("no binary for FreeBSD on riscv64", "delegate_to: localhost")
}

func TestAsync(t *testing.T) {
	t.Parallel()
	p := harness.StartProxmox(t)
	c := newController(t, p.Env()...)
	c.env = append(c.env, "ANSIBLE_ASYNC_DIR="+filepath.Join(c.dir, "async"))
	c.writeTasks(`
    - firstboot.vm.proxmox_kvm: {clone: tpl, name: web1, cores: 2}
      async: 300
      poll: 1`)
	c.play().changes(1)
	hasConfig(t, p, "web1", "cores", "2")
}
