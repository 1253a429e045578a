package telmate

import "strings"

// proxmoxDefault is the value that Proxmox assumes for an absent key or field, where that is neither "" nor off.
func proxmoxDefault(key, field string) string {
	return map[string]string{
		"bios": "seabios", "scsihw": "lsi", "kvm": "1", "tablet": "1", "ciupgrade": "1", "cores": "1", "sockets": "1",
		"memory.current": "512", "cpu.cputype": "kvm64", "vga.type": "std", "rng0.max_bytes": "1024", "hostpci0.rombar": "1",
		"scsi0.backup": "1", "scsi0.replicate": "1", "efidisk0.efitype": "2m", "tpmstate0.version": "v1.2",
	}[strings.TrimSuffix(key+"."+field, ".")]
}

var slots = map[string]int{"ide": 4, "sata": 6, "scsi": 31, "virtio": 16, "net": 32, "serial": 4, "hostpci": 16}

// slotCount is how many keys have a prefix.
func slotCount(prefix string) int { return slots[prefix] }
