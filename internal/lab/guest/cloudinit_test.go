package guest_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/lab/guest"
)

const (
	key     = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIJdD7y3aLq454yWBdwLWbieU1ebz9/cu7/QEXn9OIeZJ test"
	hostKey = "/etc/ssh/ssh_host_ed25519_key.pub"
	bootID  = "/proc/sys/kernel/random/boot_id"
)

// TestCloudInit holds the model to the real guest: each case has one set of
// expectations for both.
func TestCloudInit(t *testing.T) {
	for _, test := range []struct {
		name string
		run  func(bench)
	}{
		{"all well", allWell},
		{"later boots", laterBoots},
		{"failures", failures},
		{"empty documents", emptyDocuments},
		{"dropped documents", droppedDocuments},
		{"reboot in the middle", rebootInTheMiddle},
		{"unreadable seed", unreadableSeed},
		{"seed on a bus that the kernel lacks", invisibleSeed},
		{"no cloud-init", noCloudInit},
		{"not cleaned", notCleaned},
		{"blocked file calls", blockedFileCalls},
		{"no agent", noAgent},
	} {
		t.Run(test.name, func(t *testing.T) { onBothKinds(t, test.run) })
	}
}

const richUserData = `#cloud-config
hostname: dropped
hostname: web1.example.test
users:
  - name: ops
    shell: /bin/bash
    ssh_authorized_keys: [` + key + `]
write_files:
  - {path: /etc/app/plain, content: "one\n"}
  - {path: /etc/app/plain, content: "two\n", append: yes}
  - {path: /etc/app/encoded, content: aGVsbG8=, encoding: b64}
runcmd:
  - [touch, /srv/it's there]
  - "false"
  - echo "user $(cat /etc/app/encoded)" >> /srv/order
  - [sh, -c, 'mkdir -p /srv/a/b && cd /srv/a && echo deep | tee b/c']
  - xenstore-write vm-data/test 'two words'
`

const richVendorData = `Content-Type: multipart/mixed; boundary="B"
MIME-Version: 1.0

--B
Content-Type: text/cloud-config

runcmd: [[touch, /srv/vendor-runcmd]]
bootcmd: [echo first >> /srv/order]
--B
Content-Type: text/cloud-config
Merge-Type: list(append)+dict(recurse_list)

bootcmd: [echo second >> /srv/order]
--B
Content-Type: text/cloud-boothook

#!/bin/sh
echo "hook $INSTANCE_ID" >> /srv/order
--B
Content-Type: text/x-shellscript
Content-Transfer-Encoding: base64

IyEvYmluL3NoCmVjaG8gc2NyaXB0ID4+IC9zcnYvb3JkZXIK
--B--
`

const richNetwork = `version: 2
ethernets:
  first: {match: {macaddress: "bc:24:11:00:01:02"}, set-name: eth0, addresses: [192.0.2.10/24]}
  eth1: {dhcp4: true}
`

func gzipped(text string) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write([]byte(text))
	_ = writer.Close()
	return packed.String()
}

func allWell(b bench) {
	seed := b.iso("cidata", files{
		"meta-data": "instance-id: one\nlocal-hostname: overruled\n", "user-data": gzipped(richUserData),
		"vendor-data": richVendorData, "network-config": richNetwork,
	}, "-J")
	b.check(seed.Grow(4 << 20))
	loser := b.seed("loser", "")
	loser.Bus, loser.Index, loser.CDROM = guest.IDE, 2, true
	v := b.boot(b.system(guest.Traits{}), loser, guest.Drive{Bus: guest.Virtio, Index: 15, ReadOnly: true, Volume: seed})

	got := v.finished()
	b.equal("the datasource", got.Datasource, "DataSourceNoCloud [seed=/dev/vda]")
	b.equal("the errors", strings.Join(got.Errors, "\n"), "")
	b.equal("the warnings", got.warnings, "")
	for name, want := range (files{
		"/run/cloud-init/.instance-id": "one\n", "/var/lib/cloud/data/instance-id": "one\n", "/run/cloud-init/enabled": "",
		"/etc/hostname": "web1\n", "/home/ops/.ssh/authorized_keys": key + "\n", "/etc/app/plain": "one\ntwo\n",
		"/srv/it's there": "", "/srv/a/b/c": "deep\n", "/srv/order": "hook one\nfirst\nsecond\nscript\nuser hello\n",
	}) {
		b.equal(name, v.read(name), want)
	}
	v.lacks("/srv/vendor-runcmd", "/home/debian/.ssh/authorized_keys", "/run/cloud-init/disabled")
	b.contains("passwd", v.read("/etc/passwd"), "\nops:x:1000:1000::/home/ops:/bin/bash\n")
	b.contains("boot-finished", v.read("/var/lib/cloud/instance/boot-finished"), " +0000 - v. 25.")
	b.contains("the log", v.read("/var/log/cloud-init.log"),
		"]: [local] init will now be targeting instance id: one. new=True",
		"]: start: modules-final/config-scripts-user: running config-scripts-user with frequency once-per-instance",
		"]: finish: modules-final/config-scripts-user: SUCCESS: config-scripts-user ran successfully")
	b.contains("the output", v.read("/var/log/cloud-init-output.log"), " running 'modules:final' at ", "\ndeep\n", " finished at ")
	v.awaitAddresses("eth0", "bc:24:11:00:01:02 192.0.2.10/24 fe80::be24:11ff:fe00:102/64")
	v.awaitAddresses("eth1", "bc:24:11:00:03:04 10.77.4.5/16 fe80::be24:11ff:fe00:304/64")
	v.await("the write to xenstore", func() bool { return v.stored("vm-data/test") == "two words" })
	output, status := v.run("hostname; exit 3")
	b.equal("a command's output", output, "web1\n")
	b.equal("a command's status", status, 3)
}

func laterBoots(b bench) {
	const userData = "#cloud-config\nbootcmd: [echo boot >> /srv/log]\nruncmd: [echo run >> /srv/log]\n"
	disk := b.system(guest.Traits{})
	v := b.boot(disk, b.seed("one", userData))
	v.finished()
	firstKey, firstBoot := v.read(hostKey), v.read(bootID)
	v.awaitAddresses("eth0", "bc:24:11:00:01:02 10.77.2.3/16 fe80::be24:11ff:fe00:102/64")
	v.run("sync")
	clone, err := disk.Volume.Clone()
	b.check(err)
	b.check(disk.Volume.Grow(1 << 30))
	v.run("echo after-clone >> /srv/log")
	v.shutDown()

	v = b.boot(disk, b.seed("one", userData+"hostname: renamed\n"))
	v.finished()
	b.equal("the log under the same id", v.read("/srv/log"), "boot\nrun\nafter-clone\nboot\n")
	b.equal("the host key under the same id", v.read(hostKey), firstKey)
	b.equal("the host name", v.read("/etc/hostname"), "renamed\n")
	b.equal("the boot id is the same", v.read(bootID) == firstBoot, false)
	b.contains("the log", v.read("/var/log/cloud-init.log"),
		"instance id: one. new=False", "]: config-scripts-user already ran (freq=once-per-instance)")
	b.check(v.Kill())
	b.check(disk.Volume.Remove())

	disk.Volume = clone
	v = b.boot(disk, b.seed("two", userData))
	v.finished()
	b.equal("the clone's log under a new id", v.read("/srv/log"), "boot\nrun\nboot\nrun\n")
	b.equal("the host key is the same", v.read(hostKey) == firstKey, false)
}

func failures(b bench) {
	loser, winner := b.seed("loser", ""), b.reportingSeed("winner", `#cloud-config
surprise: 1
packages: [no-such-package]
runcmd:
  - echo before
  - [foo, bar]
  - [sh, -c, exit 7]
`)
	loser.Bus, loser.Index, loser.CDROM = guest.IDE, 0, true
	winner.Bus, winner.Index, winner.CDROM = guest.IDE, 2, true
	v := b.boot(b.system(guest.Traits{}), winner, loser)
	got := v.finished()
	b.equal("the datasource", got.Datasource, "DataSourceNoCloud [seed=/dev/sr1]")
	b.equal("the host name", v.read("/etc/hostname"), "winner\n")
	b.equal("the errors", strings.Join(got.Errors, "\n"),
		`('package-update-upgrade-install', PackageInstallerError("Failed to install the following packages: `+
			`{'no-such-package'}. See associated package manager logs for more details."))`+"\n"+
			`('scripts-user', RuntimeError('Runparts: 1 failures (runcmd) in 1 attempted commands'))`)
	b.contains("the warnings", got.warnings, "WARNING: cloud-config failed schema validation!",
		"WARNING: Failure when attempting to install packages: ['no-such-package']",
		"WARNING: Failed to run module scripts-user (scripts in /var/lib/cloud/instance/scripts)")
	b.contains("the output", v.read("/var/log/cloud-init-output.log"), "Temporary failure resolving",
		"\nbefore\n/var/lib/cloud/instance/scripts/runcmd: 3: foo: not found\n",
		"log_util.py[WARNING]: Running module scripts-user (<module 'cloudinit.config.cc_scripts_user' from ")
	v.read("/var/lib/cloud/instance/boot-finished")
	v.awaitPrinted("FAILED\x1b[0m] Failed to start ")
	v.awaitReport("report state=finished module= failed=package-update-upgrade-install,scripts-user signs=warning,error "+
		"stopped=runcmd:3::127,runcmd:4:sh:7 doubted= steps=runcmd:2:echo,runcmd:3:,runcmd:4:sh proof= lines=",
		"output /var/lib/cloud/instance/scripts/runcmd: 3: foo: not found", "error ('scripts-user', RuntimeError(")
}

func emptyDocuments(b bench) {
	content := files{"meta-data": "instance-id: one\n", "user-data": "", "vendor-data": "", "network-config": ""}
	for _, seed := range []guest.Volume{b.iso("cidata", content, "-R"), b.fat(content)} {
		v := b.boot(b.system(guest.Traits{}), guest.Drive{Bus: guest.Virtio, Index: 1, Volume: seed})
		got := v.finished()
		b.equal("the instance", v.read("/run/cloud-init/.instance-id"), "one\n")
		b.equal("the errors and warnings", strings.Join(got.Errors, "")+got.warnings, "")
		v.awaitAddresses("eth0", "bc:24:11:00:01:02 10.77.2.3/16 fe80::be24:11ff:fe00:102/64")
		v.awaitPrinted("-----BEGIN SSH HOST KEY FINGERPRINTS-----", " finished at ", " login: ")
		b.check(v.Kill())
	}
}

func droppedDocuments(b bench) {
	seed := b.fat(files{
		"meta-data": "instance_id: misspelt\nlocal-hostname: from-meta\n", "user-data": "runcmd: [[touch, /srv/never-made]]\n",
		"vendor-data": "#cloud-config\nhostname: {name}%\n",
	})
	v := b.boot(b.system(guest.Traits{}), guest.Drive{Bus: guest.Virtio, Index: 1, Volume: seed})
	got := v.finished()
	b.equal("the datasource", got.Datasource, "DataSourceNoCloud [seed=/dev/vda1]")
	b.equal("the errors", len(got.Errors), 0)
	b.contains("the warnings", got.warnings,
		"WARNING: Unhandled non-multipart (text/x-not-multipart) userdata: 'b'runcmd: [[touch, /srv/ne'...'",
		"WARNING: Failed loading yaml blob. Invalid format at line 2 column ",
		"WARNING: Failed at merging in cloud config part from part-001: empty cloud config")
	b.equal("the instance", v.read("/run/cloud-init/.instance-id"), "nocloud\n")
	b.equal("the host name", v.read("/etc/hostname"), "from-meta\n")
	v.lacks("/srv/never-made")
}

// The seed is a ConfigDrive, with the settings that Proxmox writes.
func rebootInTheMiddle(b bench) {
	vendorData, err := json.Marshal(string(verdict.Reporter(verdict.Proofs{})))
	b.check(err)
	seed := b.iso("config-2", files{
		"openstack/latest/vendor_data.json": string(vendorData),
		"openstack/latest/meta_data.json":   `{"uuid": "drive-1", "network_config": {"content_path": "/content/0000"}}`,
		"openstack/content/0000":            "auto eth0\niface eth0 inet static\n  address 192.0.2.20\n  netmask 255.255.255.128\n",
		"openstack/latest/user_data": "#cloud-config\nhostname: db1\nuser: ops\npassword: $5$salt$hash\nusers: [default]\n" +
			"ssh_authorized_keys: [" + key + "]\nruncmd: [echo once >> /srv/log, reboot, sleep 600, touch /srv/late]\n",
	}, "-R")
	v := b.boot(b.system(guest.Traits{}), guest.Drive{Bus: guest.SCSI, Index: 1, CDROM: true, Volume: seed})
	v.await("a second boot", func() bool {
		log, _ := v.tryRead("/var/log/cloud-init.log")
		return strings.Contains(log, "config-scripts-user already ran")
	})
	got := v.finished()
	b.equal("the datasource", got.Datasource, "DataSourceConfigDrive [net,ver=2][source=/dev/sr0]")
	b.equal("the errors", len(got.Errors), 0)
	b.equal("the instance", v.read("/run/cloud-init/.instance-id"), "drive-1\n")
	b.equal("the commands' log", v.read("/srv/log"), "once\n")
	v.lacks("/srv/late")
	v.awaitReport("report state=interrupted module=scripts-user failed= signs=")
	b.contains("the log", v.read("/var/log/cloud-init.log"), "log_util.py[INFO]:   Filename: ",
		"[DEPRECATED]: 'user' of type string is deprecated in 22.2")
	b.equal("the user's keys", v.read("/home/ops/.ssh/authorized_keys"), key+"\n")
	b.contains("root's keys", v.read("/root/.ssh/authorized_keys"), `Please login as the user \"ops\"`, key)
	b.contains("shadow", v.read("/etc/shadow"), "\nops:$5$salt$hash:")
	v.awaitAddresses("eth0", "bc:24:11:00:01:02 192.0.2.20/25 fe80::be24:11ff:fe00:102/64")
}

// Without Rock Ridge or Joliet the files' names are cut short.
func unreadableSeed(b bench) {
	seed := b.iso("cidata", files{"meta-data": "instance-id: one\n", "user-data": "#cloud-config\n{}\n"})
	v := b.boot(b.system(guest.Traits{}), guest.Drive{Bus: guest.SATA, CDROM: true, Volume: seed})
	got := v.finished()
	b.equal("the datasource", got.Datasource, "DataSourceNone")
	b.equal("the instance", v.read("/run/cloud-init/.instance-id"), "iid-datasource-none\n")
	b.contains("the warnings", got.warnings,
		"WARNING: device /dev/sr0 with label=cidata not a valid seed.", "WARNING: Used fallback datasource")
}

func invisibleSeed(b bench) {
	seed := b.seed("one", "")
	seed.Bus, seed.Index, seed.CDROM = guest.IDE, 2, true
	v := b.boot(b.system(guest.Traits{NoIDE: true}), seed)
	v.awaitAgent()
	b.equal("the marker", v.read("/run/cloud-init/disabled"), "")
	b.contains("ds-identify's log", v.read("/run/cloud-init/ds-identify.log"), "No ds found")
	b.equal("the host name", v.read("/etc/hostname"), "template\n")
	v.lacks("/run/cloud-init/enabled", "/run/cloud-init/status.json")

	// Drives come and go, and a reset finds those that are there by then.
	plugged := b.seed("plugged", "#cloud-config\npower_state: {mode: poweroff}\n")
	b.check(v.Attach(plugged))
	b.check(v.Detach(plugged.Bus, plugged.Index))
	plugged.Bus, plugged.Index = guest.SCSI, 3
	b.check(v.Attach(plugged))
	disc := guest.Drive{Bus: guest.SCSI, Index: 4, CDROM: true}
	b.check(v.Attach(disc))
	for range 2 {
		disc.Volume = b.iso("other", files{"readme": ""})
		b.check(v.Attach(disc))
	}
	b.check(v.Reset())
	v.await("power_state to turn the machine off", v.isOff)
	v.await("the last words", func() bool { return strings.Contains(v.printed(), "reboot: Power down") })
	b.contains("the console", v.printed(), "]: Cloud-init v. 25.", "Datasource DataSourceNoCloud [seed=/dev/sd")
}

func noCloudInit(b bench) {
	v := b.boot(b.system(guest.Traits{NoCloudInit: true}), b.seed("one", ""))
	v.awaitAgent()
	v.lacks("/etc/cloud/cloud.cfg", "/run/cloud-init/enabled", "/run/cloud-init/disabled", "/run/cloud-init/ds-identify.log",
		"/var/log/cloud-init.log", "/var/lib/cloud/data/instance-id")
	b.contains("the kernel's version", v.read("/proc/version"), "Linux version ")
	v.awaitPrinted("template login: ")
}

func notCleaned(b bench) {
	v := b.boot(b.system(guest.Traits{NotCleaned: true}), b.seed("new", "#cloud-config\nruncmd: [touch /srv/ok]\n"))
	b.equal("the errors", len(v.finished().Errors), 0)
	b.equal("the instance", v.read("/run/cloud-init/.instance-id"), guest.EarlierInstance+"\n")
	b.equal("the host name", v.read("/etc/hostname"), "template\n")
	v.lacks("/srv/ok")
}

func blockedFileCalls(b bench) {
	v := b.boot(b.system(guest.Traits{BlockedFileCalls: true}), b.seed("one", ""))
	v.awaitAgent()
	for _, command := range []string{"guest-file-open", "guest-exec"} {
		err := v.ask(command, map[string]any{"path": "/bin/true"}, nil)
		want := guest.AgentError{Class: "CommandNotFound", Desc: "Command " + command + " has been disabled: the command is not allowed"}
		if refusal, ok := errors.AsType[*guest.AgentError](err); !ok || *refusal != want {
			b.Errorf("%s: got %v, want %v", command, err, &want)
		}
	}
	var host map[string]string
	b.check(v.ask("guest-get-host-name", nil, &host))
	b.equal("the host name", host["host-name"], "one")
	b.check(v.ask("guest-shutdown", nil, nil))
	v.await("the agent to turn the machine off", v.isOff)
}

func noAgent(b bench) {
	v := b.boot(b.system(guest.Traits{NoAgent: true}), b.seed("one", "#cloud-config\nruncmd: [xenstore-write ran yes]\n"))
	v.await("runcmd", func() bool { return v.stored("ran") == "yes" })
	ctx, cancel := context.WithTimeout(b.Context(), b.patience/1000)
	defer cancel()
	if _, err := v.Agent(ctx, "guest-ping", nil); !errors.Is(err, guest.ErrNoAgent) {
		b.Errorf("got %v, want %v", err, guest.ErrNoAgent)
	}
}
