package telmate

import (
	"os"
	"strings"

	"firstboot/internal/provider/binding"
	"firstboot/internal/provider/proxmox/vmkit"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/storage"
)

const imageChecksum = "image_checksum"

func imageArgs() []*arg {
	return []*arg{
		imageArg("image", "A cloud image that fills a new disk: a URL, a local file, or the id of a volume. "+
			"It may be packed with gz, bz2, zst or xz. Another image replaces the VM, unless `image_checksum` stays the same."),
		text(imageChecksum, "The checksum of that URL or file, before any unpacking, such as `sha512:...`. Another one replaces the VM.").
			SetsExtraField(vmkit.Checksum).ReadBy(vmkit.AsInState),
	}
}

func imageArg(name, description string) *arg {
	return text(name, description).SetsExtraField(vmkit.Image).ReadBy(vmkit.AsInState).
		WrittenAs(binding.Codec{Write: markLocal, Parse: binding.Same})
}

// markLocal tells the engine of a file on this machine. An absolute path that is none is one on the node, as for root@pam.
func markLocal(image string) string {
	if image == "" || strings.Contains(image, "://") {
		return image
	}
	info, err := os.Stat(image)
	if err == nil && info.Mode().IsRegular() || !config.VolumeID.MatchString(image) && !strings.HasPrefix(image, "/") {
		return storage.LocalImage + image
	}
	return image
}

// isFixed lets a checksum say which image a disk has, where there is one before and after.
func isFixed(now, was binding.Bound) bool {
	if now.Field != vmkit.Image.Name() && now.Field != vmkit.Checksum.Name() {
		return vmkit.IsFixed(now, was)
	}
	before, after := was.Values.Text(imageChecksum), now.Values.Text(imageChecksum)
	if before == "" || after == "" && !now.Values.IsUnknown(imageChecksum) {
		return vmkit.IsFixed(now, was)
	}
	return now.Field == vmkit.Checksum.Name() && !strings.EqualFold(strings.TrimSpace(before), strings.TrimSpace(after))
}
