package pvelab

import (
	"crypto/sha1"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/iso9660"

	"firstboot/internal/lab/guest"
	"firstboot/internal/lab/modelguest"
	"firstboot/internal/lab/qemuguest"
	"firstboot/internal/testenv"
)

const result = "/run/cloud-init/result.json"

func TestNativeDriveConfiguresTheGuest(t *testing.T) {
	l := startLab(t)
	l.clone()
	l.ok("PUT "+vm100+"/config", "ciuser", "ops", "ipconfig0", "ip=192.0.2.10/24,gw=192.0.2.1")
	l.boot()
	contains(t, l.guestFile(result), "DataSourceNoCloud")

	dump := func(kind string) string { return l.ok("GET "+vm100+"/cloudinit/dump", "type", kind).(string) }
	id := fmt.Sprintf("%x", sha1.Sum([]byte(dump("user")+dump("network"))))
	equal(t, "instance id", strings.TrimSpace(l.guestFile("/var/lib/cloud/data/instance-id")), id)
	contains(t, fmt.Sprint(l.get(vm100+"/agent/network-get-interfaces")), "192.0.2.10")
	contains(t, fmt.Sprint(l.get(vm100+"/agent/get-host-name")), "web1")

	l.ok("POST " + vm100 + "/status/shutdown")
	l.ok("DELETE " + vm100)
	equal(t, "volumes left", l.volumesOf100(), "")
}

func TestBothKindsOfGuestReadTheNativeDriveAlike(t *testing.T) {
	cluster := Quick()
	cluster.Storages[2].Content = append(cluster.Storages[2].Content, "snippets")
	cluster.Files = append(cluster.Files, File{Volume: "local:snippets/vendor.json", Content: "{}"})
	for datasource, options := range map[string][]string{
		"DataSourceNoCloud":     {"citype", "nocloud"},
		"DataSourceConfigDrive": {"citype", "configdrive2", "cicustom", "vendor=local:snippets/vendor.json"},
		// Proxmox leaves vendor_data.json empty, which is not JSON.
		"DataSourceNone": {"citype", "configdrive2"},
	} {
		boot := func(t *testing.T, guests guest.Runtime) {
			l := startOn(t, cluster, guests)
			l.clone()
			l.ok("PUT "+vm100+"/config",
				append(options, "ciuser", "ops", "cipassword", "s3cret", "ciupgrade", "0", "ipconfig0", "ip=192.0.2.10/24")...)
			l.boot()
			contains(t, l.guestFile(result), datasource)
			configured := datasource != "DataSourceNone"
			equal(t, "having the password", strings.Contains(l.guestFile("/etc/shadow"), "ops:"+l.state().Config["cipassword"]), configured)
			equal(t, "having the address",
				strings.Contains(fmt.Sprint(l.get(vm100+"/agent/network-get-interfaces")), "192.0.2.10"), configured)
		}
		t.Run(datasource+"/model", func(t *testing.T) { boot(t, modelguest.New(modelguest.Options{})) })
		t.Run(datasource+"/qemu", func(t *testing.T) {
			testenv.AllRealGuests(t)
			boot(t, must(qemuguest.New(t.Context(), qemuguest.Options{}))(t))
		})
	}
}

func driveFile(t *testing.T, l *lab, name string) string {
	image := filepath.Join(t.TempDir(), "drive.iso")
	check(t, os.WriteFile(image, must(l.ReadVolume("n1", "rbd:vm-100-cloudinit"))(t), 0o600))
	backend := must(file.OpenFromPath(image, true))(t)
	defer backend.Close()
	return string(must(must(iso9660.Read(backend, cloudInitSize, 0, sectorSize))(t).ReadFile(name))(t))
}

func TestConfigDriveIsTheDefaultOfWindows(t *testing.T) {
	l := startLab(t)
	l.clone()
	l.ok("PUT "+vm100+"/config", "ostype", "win11")
	l.ok("PUT "+vm100+"/config", "cipassword", "s3cret", "ipconfig0", "ip=192.0.2.7/25,gw=192.0.2.1,ip6=auto")
	l.ok("PUT " + vm100 + "/cloudinit")
	contains(t, driveFile(t, l, "openstack/latest/meta_data.json"), `"admin_pass":"s3cret"`)
	contains(t, driveFile(t, l, "openstack/content/0000"),
		"address 192.0.2.7\n        netmask 255.255.255.128\n        gateway 192.0.2.1\niface eth0 inet6 auto\n")
	equal(t, "machine", l.state().Config["machine"], "pc-i440fx-10.0")
}

func TestSnippetsReplaceWholeDocuments(t *testing.T) {
	const vendor = "#cloud-config\ntimezone: UTC\n"
	l := startLab(t, func(c *Cluster) {
		c.Storages[2].Content = append(c.Storages[2].Content, "snippets")
		c.Files = append(c.Files, File{Volume: "local:snippets/v.yaml", Node: "n1", Content: vendor})
	})
	l.clone()
	l.ok("PUT "+vm100+"/config", "cicustom", "vendor=local:snippets/v.yaml", "ipconfig0", "ip=dhcp,gw=192.0.2.1")
	l.ok("PUT " + vm100 + "/cloudinit")
	equal(t, "vendor-data", driveFile(t, l, "vendor-data"), vendor)
	contains(t, driveFile(t, l, "network-config"), "subnets:\n    - type: nameserver") // a gateway with DHCP voids the entry

	l.ok("POST "+vm100+"/migrate", "target", "n2")
	l.fails("task: volume 'local:snippets/v.yaml' does not exist", "POST /nodes/n2/qemu/100/status/start")
}

func TestTheDriveChangesOnlyWhenRegenerated(t *testing.T) {
	l := startLab(t)
	l.clone()
	l.boot()
	before := driveFile(t, l, "meta-data")
	l.ok("PUT "+vm100+"/config", "ciuser", "ops")
	equal(t, "meta-data", driveFile(t, l, "meta-data"), before)
	equal(t, "changes", fmt.Sprint(l.ok("GET "+vm100+"/cloudinit")), "[map[key:ciuser pending:ops]]")
	l.ok("PUT " + vm100 + "/cloudinit")
	equal(t, "new instance id", driveFile(t, l, "meta-data") != before, true)
	contains(t, driveFile(t, l, "user-data"), "user: ops\n")
}

// The value is what `openssl passwd -5` gives.
func TestPasswordsAreHashedAsCryptDoes(t *testing.T) {
	equal(t, "hash", hashPassword("Hello world!", "saltstring"), "$5$saltstring$5B8vYYiY.CVt1RlTTf8KbXBH3hsxY/GNooZaBBGWEc5")
}

func TestImportedSeedConfiguresTheGuest(t *testing.T) {
	l := startLab(t)
	l.clone("full", "1")
	equal(t, "upload", l.outcome(l.upload("/nodes/n1/storage/local", "import", "s.raw", seedImage("seeded"))), "OK")
	l.ok("POST "+vm100+"/config", "delete", "ide2", "virtio15", "rbd:0,import-from=local:import/s.raw,ro=1")
	l.ok("DELETE /nodes/n1/storage/local/content/local:import/s.raw")
	l.boot()
	equal(t, "marker", l.guestFile("/etc/seed-marker"), "seeded")
}
