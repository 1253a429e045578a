package ansible

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"firstboot/internal/pve/config"
	"firstboot/internal/pve/ct"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/pveapi"
)

// containerSettings are the arguments that set one key of the container's configuration.
var containerSettings = containerModule.settings(containerNames)

// containerNames are the keys that are not named as their arguments are.
var containerNames = map[string]string{"cpus": "cpulimit", "pubkey": "ssh-public-keys"}

// opportunistic is the clone_type that makes a linked clone where it can.
const opportunistic = "opportunistic"

func (t *containerTask) buildSpec() (ct.Spec, error) {
	spec := ct.Spec{Spec: t.baseSpec(t.Node)}
	spec.VMID, spec.Options, spec.Template = t.VMID, t.plainOptions(), t.State == template
	spec.Source = guest.Source{VMID: t.Clone, Storage: t.Storage, Linked: t.Clone != 0 && t.CloneType != "full"}
	if t.in(started, restarted) {
		spec.Addresses = everyAddress
	}
	// A bare start does not wait for a lease.
	if t.hasSource() {
		spec.AddressPatience = t.shutdownTimeout()
	}
	var errs []error
	for _, key := range config.SortedKeys(t.Netif) {
		if !slices.Contains(config.Container.Slots("net"), key) {
			errs = append(errs, fmt.Errorf("netif: %s: it is not a key like net0", key))
		}
		spec.Options[key] = t.Netif[key]
	}
	var err error
	spec.Drives, err = t.drives()
	return spec, errors.Join(append(errs, err, t.addDeletions(spec))...)
}

func (t *containerTask) plainOptions() map[string]string {
	options := map[string]string{}
	for _, argument := range containerSettings {
		key := cmp.Or(containerNames[argument], argument)
		switch value := t.given[argument].(type) {
		case nil:
		case bool:
			options[key] = pveapi.FormatBool(value)
		case []string:
			options[key] = strings.Join(value, ",")
		default:
			options[key] = fmt.Sprint(value)
		}
	}
	if features, given := options["features"]; given {
		options["features"] = joinFileSystems(features)
	}
	// These values leave the choice to Proxmox, and an empty one is what an unset variable gives.
	maps.DeleteFunc(options, func(key, value string) bool {
		return key == "ostype" && value == "auto" || key == "cmode" && value == "default" ||
			strings.TrimSpace(value) == "" && (key == "hostname" || config.IsCreationKey(key))
	})
	return options
}

// joinFileSystems turns "mount=cifs,nfs", which the community module documents, into Proxmox's "mount=cifs;nfs".
func joinFileSystems(features string) string {
	var parts []string
	for part := range strings.SplitSeq(features, ",") {
		part = strings.TrimSpace(part)
		switch last := len(parts) - 1; {
		case part == "":
		case last >= 0 && strings.HasPrefix(parts[last], "mount=") && !strings.Contains(part, "="):
			parts[last] += ";" + part
		default:
			parts = append(parts, part)
		}
	}
	return strings.Join(parts, ",")
}

func (t *containerTask) addDeletions(spec ct.Spec) error {
	var errs []error
	for _, key := range keyInList.FindAllString(strings.Join(t.Delete, " "), -1) {
		problem := ""
		switch _, known := config.Container[config.Family(key)]; {
		case !known && containerNames[key] != "":
			problem = "delete takes Proxmox's keys, in which that is " + containerNames[key]
		case !known:
			problem = "a container has no such key"
		case config.IsCreationKey(key) || slices.Contains([]string{rootSlot, "hostname", "ostype", "arch"}, key):
			problem = "it cannot be taken from a container"
		case spec.Options[key] != "" || spec.Drives[key].Kind != "":
			problem = "the task sets it too"
		default:
			spec.Options[key] = ""
			continue
		}
		errs = append(errs, fmt.Errorf("delete: %s: %s", key, problem))
	}
	return errors.Join(errs...)
}
