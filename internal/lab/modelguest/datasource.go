package modelguest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem"
	"github.com/diskfs/go-diskfs/filesystem/fat12"
	"github.com/diskfs/go-diskfs/filesystem/fat16"
	"github.com/diskfs/go-diskfs/filesystem/fat32"
	"github.com/diskfs/go-diskfs/filesystem/iso9660"

	"firstboot/internal/lab/guest"
)

// datasource is what cloud-init learns from a seed. It never changes.
type datasource struct {
	name                 string
	instanceID, hostname string
	publicKeys           []string
	userData, vendorData string
	network              []link // nil: the seed says nothing
}

var noDatasource = &datasource{name: "DataSourceNone", instanceID: "iid-datasource-none"}

// medium is a filesystem whose label says that it is a seed.
type medium struct {
	fs.ReadFileFS
	label     string
	partition string // "1", or empty when it fills the drive
	device    string
}

// mount finds a labelled seed in the bytes of a drive.
func mount(data []byte, size int64) (medium, bool) {
	if len(data) == 0 {
		return medium{}, false
	}
	for _, start := range slices.Compact([]int64{0, partitionStart(data)}) {
		found := readFilesystem(memoryFile{io.NewSectionReader(zeroPadded(data), start, size-start)}, size-start)
		if found == nil {
			continue
		}
		label := strings.Trim(found.Label(), " \x00")
		if !slices.Contains([]string{"cidata", "CIDATA", "config-2", "CONFIG-2"}, label) {
			continue
		}
		seed := medium{ReadFileFS: found, label: strings.ToLower(label)}
		if start > 0 {
			seed.partition = "1"
		}
		return seed, true
	}
	return medium{}, false
}

// unreadable is deferred around the library, which panics at some corrupt filesystems.
func unreadable() { _ = recover() }

func readFilesystem(content fs.File, size int64) filesystem.FileSystem {
	defer unreadable()
	storage := file.New(content, true)
	if found, err := iso9660.Read(storage, size, 0, 0); err == nil {
		return found
	}
	if found, err := fat16.Read(storage, size, 0, 0); err == nil {
		return found
	}
	if found, err := fat12.Read(storage, size, 0, 0); err == nil {
		return found
	}
	if found, err := fat32.Read(storage, size, 0, 0); err == nil {
		return found
	}
	return nil
}

// probeOrder is the order in which the image's kernel names drives.
var probeOrder = []guest.Bus{guest.Virtio, guest.SCSI, guest.IDE, guest.SATA}

// devices returns the drives that the kernel sees, by their names.
func devices(drives []guest.Drive, traits guest.Traits) map[string]guest.Drive {
	drives = slices.SortedFunc(slices.Values(drives), func(a, b guest.Drive) int {
		return cmp.Or(slices.Index(probeOrder, a.Bus)-slices.Index(probeOrder, b.Bus), a.Index-b.Index)
	})
	named := map[string]guest.Drive{}
	next := map[string]rune{"sr": '0', "sd": 'a', "vd": 'a'}
	for _, drive := range drives {
		driver := "sd"
		switch {
		case traits.NoIDE && !drive.Bus.Hotplug():
			continue
		case drive.Bus == guest.Virtio:
			driver = "vd"
		case drive.CDROM:
			driver = "sr"
		}
		named[fmt.Sprintf("/dev/%s%c", driver, next[driver])] = drive
		next[driver]++
	}
	return named
}

// seedMedia returns the seeds that the kernel sees, in the order in which
// cloud-init tries them: the last device name first.
func seedMedia(drives []guest.Drive, traits guest.Traits) []medium {
	var media []medium
	for device, drive := range devices(drives, traits) {
		if v, loaded := drive.Volume.(*volume); loaded && v.system == nil {
			if seed, ok := mount(v.bytes(), v.Size()); ok {
				seed.device = device + seed.partition
				media = append(media, seed)
			}
		}
	}
	slices.SortFunc(media, func(a, b medium) int { return cmp.Compare(b.device, a.device) })
	return media
}

func (m medium) text(name string) (string, bool) {
	defer unreadable()
	content, err := m.ReadFile(name)
	if err != nil {
		// The library cannot open an empty file on FAT, which has no cluster.
		info, err := fs.Stat(m.ReadFileFS, name)
		return "", err == nil && !info.IsDir() && info.Size() == 0
	}
	return string(content), true
}

// findDatasource tries NoCloud on every seed, and then ConfigDrive.
func (c *cloudInit) findDatasource() *datasource {
	if c.system.exists(manualCleanFile) && c.system.cached != nil {
		return c.system.cached
	}
	for _, seed := range c.media {
		if seed.label != "cidata" {
			continue
		}
		if source := c.readNoCloud(seed); source != nil {
			return source
		}
		c.warn("DataSourceNoCloud.py", fmt.Sprintf("device %s with label=cidata not a valid seed.", seed.device))
	}
	for _, seed := range c.media {
		if source := readConfigDrive(seed); seed.label == "config-2" && source != nil {
			return source
		}
	}
	return noDatasource
}

func (c *cloudInit) readNoCloud(seed medium) *datasource {
	userData, hasUserData := seed.text("user-data")
	metaData, hasMetaData := seed.text("meta-data")
	if !hasUserData || !hasMetaData {
		return nil
	}
	meta := c.loadYAML(metaData)
	source := &datasource{
		name:       fmt.Sprintf("DataSourceNoCloud [seed=%s]", seed.device),
		instanceID: cmp.Or(text(meta["instance-id"]), "nocloud"),
		hostname:   text(meta["local-hostname"]),
		publicKeys: publicKeys(meta["public-keys"]),
		userData:   userData,
	}
	source.vendorData, _ = seed.text("vendor-data")
	networkConfig, _ := seed.text("network-config")
	source.network = parseNetworkConfig(c.loadYAML(networkConfig))
	if source.network == nil {
		source.network = parseInterfaces(text(meta["network-interfaces"]))
	}
	return source
}

func readConfigDrive(seed medium) *datasource {
	var meta mapping
	metaData, _ := seed.text("openstack/latest/meta_data.json")
	if json.Unmarshal([]byte(metaData), &meta) != nil || meta["uuid"] == nil {
		return nil
	}
	source := &datasource{
		name:       fmt.Sprintf("DataSourceConfigDrive [net,ver=2][source=%s]", seed.device),
		instanceID: text(meta["uuid"]),
		hostname:   text(meta["hostname"]),
		publicKeys: publicKeys(meta["public_keys"]),
	}
	source.userData, _ = seed.text("openstack/latest/user_data")
	var vendor any
	vendorData, present := seed.text("openstack/latest/vendor_data.json")
	if present && json.Unmarshal([]byte(vendorData), &vendor) != nil {
		return nil // an empty file too breaks the whole drive
	}
	source.vendorData = cmp.Or(text(fields(vendor)["cloud-init"]), text(vendor))
	if name := text(fields(meta["network_config"])["content_path"]); name != "" {
		interfaces, _ := seed.text("openstack" + name)
		source.network = parseInterfaces(interfaces)
	}
	return source
}

// publicKeys reads meta-data's keys: lines of text, a list, or either by name.
func publicKeys(value any) []string {
	var keys []string
	for _, name := range slices.Sorted(maps.Keys(fields(value))) {
		keys = append(keys, publicKeys(fields(value)[name])...)
	}
	for _, lines := range texts(value) {
		keys = append(keys, strings.FieldsFunc(lines, func(r rune) bool { return r == '\n' })...)
	}
	return keys
}
