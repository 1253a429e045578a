package guest_test

import (
	"bytes"
	"io"
	"os"
	"strings"
	"testing"

	"firstboot/internal/cloudinit/seed"
	"firstboot/internal/cloudinit/userdata"
	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/lab/guest"
)

const (
	oldKey, newKey, lastKey = "ssh-ed25519 AAAAold old", "ssh-ed25519 AAAAnew new", "ssh-ed25519 AAAAlast last"
	sharedKey, handKey      = "ssh-ed25519 AAAAshared both", "ssh-ed25519 AAAAhand hand"
)

// Each entry of fs_setup would format its disk again.
const formattingUserData = `## template: jinja
#cloud-config
ssh_authorized_keys: [` + sharedKey + `]
bootcmd: [echo boot café >> /srv/log]
runcmd: ["echo run {{ v1.instance_id }} >> /srv/log"]
disk_setup:
  /dev/vdb: {layout: true, overwrite: true}
fs_setup:
  - {device: /dev/vda, partition: none, filesystem: ext4, overwrite: true}
  - {device: /dev/vdb1, partition: none, filesystem: ext4, overwrite: true}
  - {device: /dev/vdc, filesystem: ext4, replace_fs: ext4, overwrite: true}
`

// life is one VM through several seeds.
type life struct {
	bench
	*vm
	drives   []guest.Drive
	settings userdata.Settings
}

func newLife(b bench) *life {
	return &life{bench: b, drives: []guest.Drive{b.system(guest.Traits{})}, settings: userdata.Settings{
		InstanceID: "one", Name: "web1", User: "ops", Password: "$6$salt$old", SSHKeys: []string{oldKey, sharedKey},
		Interfaces: []userdata.Interface{{MAC: cards[0].MAC, IPv4: "192.0.2.10/24"}},
		Boothook:   verdict.Reporter(verdict.Proofs{Running: "RUN", Done: "DONE", Failed: "FAILED", Other: "OTHER"}),
	}}
}

func (l *life) blank(index int) guest.Drive {
	volume, err := l.Blank(16 << 20)
	l.check(err)
	return guest.Drive{Bus: guest.Virtio, Index: index, Volume: volume}
}

func (l *life) compose(userData string) seed.Documents {
	composed, err := userdata.Compose(seed.Documents{UserData: []byte(userData)}, l.settings)
	l.check(err)
	return composed.Documents
}

// restart boots with a seed, and waits for the report.
func (l *life) restart(documents seed.Documents, summary string, texts ...string) {
	l.Helper()
	l.bootWith(documents)
	l.awaitReport(summary, texts...)
}

// bootWith boots with a seed, and waits for cloud-init's end.
func (l *life) bootWith(documents seed.Documents) {
	l.Helper()
	if l.vm != nil {
		l.shutDown()
	}
	medium := guest.Drive{Bus: guest.Virtio, Index: 15, ReadOnly: true, Volume: l.raw(seed.Build(documents))}
	l.vm = l.boot(append(l.drives, medium)...)
	l.finished()
}

func (l *life) hasKeys(want ...string) {
	l.Helper()
	for _, home := range []string{"/home/ops", "/root"} {
		content := l.read(home + "/.ssh/authorized_keys")
		l.contains(home+"'s keys", content, want...)
		l.equal("the number of "+home+"'s keys", strings.Count(content, "ssh-ed25519"), len(want))
	}
}

// filesystems stops the guest, and returns the UUID on each data disk. Formatting changes it.
func (l *life) filesystems() (uuids []string) {
	l.shutDown()
	l.vm = nil
	for _, drive := range l.drives[1:] {
		content, err := drive.Volume.Open()
		l.check(err)
		data, err := io.ReadAll(io.LimitReader(content, 2<<20))
		l.check(err)
		l.check(content.Close())
		if data[510] == 0x55 {
			data = data[1<<20:]
		}
		if !bytes.Equal(data[0x438:0x43a], []byte{0x53, 0xef}) {
			l.Fatalf("%s has no filesystem", drive.Slot())
		}
		uuids = append(uuids, string(data[0x468:0x478]))
	}
	return uuids
}

const clean = "state=finished module= failed= signs= stopped= doubted= "

func TestNewSettingsAndARerun(t *testing.T) {
	onBothKinds(t, func(b bench) {
		l := newLife(b)
		l.drives = append(l.drives, l.blank(1), l.blank(2), l.blank(3))
		l.restart(l.compose(formattingUserData), clean)
		l.hasKeys(oldKey, sharedKey)
		l.run("echo " + handKey + " | tee -a /home/ops/.ssh/authorized_keys /root/.ssh/authorized_keys")
		hostKeyBefore := l.read(hostKey)
		before := l.filesystems()

		const undelivered = "#cloud-config\nbootcmd: [echo wrong >> /srv/log]\n"
		s := &l.settings
		s.Amends, s.KeptUserData = true, "one"
		s.Name, s.Password, s.SSHKeys = "web2", "$6$salt$new", []string{newKey}
		s.Interfaces[0].IPv4 = "192.0.2.20/24"
		l.restart(l.compose(undelivered), clean)
		l.hasKeys(newKey, sharedKey, handKey)
		b.contains("root's keys", l.read("/root/.ssh/authorized_keys"), `exit 142" `+newKey)
		b.contains("shadow", l.read("/etc/shadow"), "\nops:$6$salt$new:")
		b.equal("the host name", l.read("/etc/hostname"), "web2\n")
		b.contains("hosts", l.read("/etc/hosts"), "web2")
		b.equal("hosts has the old name", strings.Contains(l.read("/etc/hosts"), "web1"), false)
		l.awaitAddresses("eth0", "bc:24:11:00:01:02 192.0.2.20/24 fe80::be24:11ff:fe00:102/64")
		b.equal("the log", l.read("/srv/log"), "boot café\nrun one\nboot café\n")

		s.InstanceID, s.Amends, s.Rerun, s.KeepHostKeys = "two", false, true, true
		s.Password, s.SSHKeys = "", []string{lastKey}
		l.restart(l.compose(undelivered), clean)
		l.hasKeys(lastKey, sharedKey, handKey)
		b.equal("shadow has the old password", strings.Contains(l.read("/etc/shadow"), "$salt$"), false)
		b.equal("the host key", l.read(hostKey), hostKeyBefore)
		b.equal("the log", l.read("/srv/log"), "boot café\nrun one\nboot café\nboot café\nrun two\n")
		b.equal("the filesystems after a rerun", strings.Join(l.filesystems(), ""), strings.Join(before, ""))

		// A seed that does not know of the earlier ones is guarded too, and blank disks are still set up.
		l.drives[2], l.drives[3] = l.blank(2), l.blank(3)
		s.InstanceID, s.Rerun, s.KeptUserData = "three", false, ""
		l.restart(l.compose(formattingUserData), clean)
		b.equal("the first filesystem", l.filesystems()[0], before[0])

		if b.Kind() == guest.Model { // the first boot has shown that a real guest formats
			s.InstanceID, s.Boothook = "four", nil
			l.bootWith(l.compose(formattingUserData))
			b.equal("an unguarded rerun keeps the filesystem", l.filesystems()[0] == before[0], false)
		}
	})
}

// The first seed is one that the first release wrote: it has no hook, and the reporter's first format.
func TestNewSettingsInAGuestWithoutARecord(t *testing.T) {
	onBothKinds(t, func(b bench) {
		const userData = "#cloud-config\nbootcmd: [echo boot >> /srv/log]\nruncmd: [echo run >> /srv/log]\n"
		l := newLife(b)
		s := &l.settings
		reporter := s.Boothook
		s.Boothook = nil
		documents := l.compose(userData)
		var err error
		documents.VendorData, err = os.ReadFile("testdata/first-release-vendor-data")
		b.check(err)
		l.bootWith(documents)
		l.awaitPrinted("state=finished module= failed= signs= lines=0")
		l.run("cp /etc/passwd /srv/passwd; grep -v ^ops: /srv/passwd > /etc/passwd")

		s.Boothook, s.Amends, s.KeptUserData = reporter, true, "one"
		s.Name, s.SSHKeys, s.RetiredKeys = "web2", []string{newKey}, []string{userdata.KeyID(oldKey), userdata.KeyID(sharedKey)}
		s.Interfaces[0].IPv4 = "192.0.2.20/24"
		l.restart(l.compose(""), " failed=settings-keys signs= stopped= doubted= steps= proof=FAILED lines=1 ", "the user no longer exists")
		b.equal("the console has shown a success", strings.Contains(l.printed(), "proof=DONE"), false)
		l.run("cp /srv/passwd /etc/passwd")

		l.restart(l.compose(""), clean+"steps= proof=DONE lines=0 ")
		l.hasKeys(newKey)
		b.equal("hosts has the old name", strings.Contains(l.read("/etc/hosts"), "web1"), false)
		l.awaitAddresses("eth0", "bc:24:11:00:01:02 192.0.2.20/24 fe80::be24:11ff:fe00:102/64")
		b.equal("the log", l.read("/srv/log"), "boot\nrun\nboot\nboot\n")
	})
}
