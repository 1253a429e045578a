package pve

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"firstboot/internal/pve/pveapi"
)

// configure writes keys of the configuration.
type configure struct {
	edits []edit
	// regenerate rebuilds Proxmox's cloud-init drive afterwards.
	regenerate bool
	// finishes takes the marker of the creation off.
	finishes bool
}

func (c configure) do(ctx context.Context, r *run) error {
	params, method, err := c.request(ctx, r)
	if err != nil {
		return err
	}
	if c.has("smbios1") {
		// From here on the VM may answer to either UUID.
		r.nextUUID = fieldsOf("smbios1", params["smbios1"])["uuid"]
	}
	_, err = r.task(ctx, method, r.vm.path("config"), params)
	if pveapi.Says(err, "still in use (snapshot?)") && c.edits[0].discard {
		err = r.detachSnapshottedSeed(ctx, c.edits[0].key)
	}
	if pveapi.Says(err, "already exists") && r.reclaimNative(ctx, c.edits) {
		return errLookAgain
	}
	if onlyBootDisksStay(err) {
		err = nil
	}
	if c.regenerate && (err == nil || pveapi.Unanswered(err)) {
		err = errors.Join(err, r.persist(ctx, func() error { return r.api.Do(ctx, http.MethodPut, r.vm.path("cloudinit"), nil, nil) }))
	}
	if err != nil {
		return err
	}
	if c.has("cipassword") {
		r.vm.Record.Password, r.vm.passwordHash = passwordFingerprint(r.spec), ""
		r.newPassword = r.vm.findDrive(Drive.isNative) != "" && r.vm.Fields("cicustom")["user"] == ""
	}
	for _, e := range c.edits {
		if old := r.vm.drives[e.key]; old.Kind == CDROM && old.isOwnSeed() {
			r.removeOwnFile(ctx, old.Volume)
		}
		if driveFormat.parse(e.to)["import-from"] != "" && IsDriveKey(e.key) {
			err = errors.Join(err, r.makeBase(ctx, e.key))
		}
		if e.to != "" && !c.has("boot") {
			err = errors.Join(err, r.undoBootAppend(ctx, e.key))
		}
	}
	return err
}

// onlyBootDisksStay reports a write that did all that a running VM allows. Proxmox
// calls it an error that a drive in the boot order cannot be unplugged, and keeps its removal pending.
func onlyBootDisksStay(err error) bool {
	const refusal = "hotplug problem - can't unplug bootdisk"
	return pveapi.Says(err, refusal) && !strings.Contains(strings.ReplaceAll(err.Error(), refusal, ""), "hotplug problem")
}

func (c configure) has(key string) bool {
	return slices.ContainsFunc(c.edits, func(e edit) bool { return e.key == key })
}

func (c configure) request(ctx context.Context, r *run) (pveapi.Params, string, error) {
	// The digest makes Proxmox refuse a write that was planned from an older configuration.
	params, method := pveapi.Params{"digest": r.vm.digest}, http.MethodPut
	var removed []string
	text := r.vm.description
	for _, e := range c.edits {
		if e.allocates || e.discard {
			method = http.MethodPost
		}
		if e.discard {
			params["force"] = "1"
		}
		switch {
		case e.key == "description":
			text.text = e.to
		case e.to == "":
			removed = append(removed, e.key)
		case e.image != nil:
			volume, err := r.fetchImage(ctx, r.vm.Node, *e.image)
			if err != nil {
				return nil, "", err
			}
			fields := driveFormat.parse(e.to)
			fields["import-from"] = volume
			params[e.key] = driveFormat.format(fields)
		default:
			params[e.key] = encodeOption(e.key, e.to)
		}
	}
	if c.finishes {
		text.marker = ""
	}
	if text != r.vm.description {
		if params["description"] = text.String(); params["description"] == "" {
			delete(params, "description")
			removed = append(removed, "description")
		}
	}
	if len(removed) > 0 {
		params["delete"] = strings.Join(removed, ",")
	}
	return params, method, nil
}

// undoBootAppend takes back Proxmox's habit of appending a CD-ROM to the boot
// order when its medium changes, which on a running VM would ask for a restart.
func (r *run) undoBootAppend(ctx context.Context, slot string) error {
	order := bootOrder(r.vm.config["boot"])
	if _, pending := r.vm.live["boot"]; pending || r.vm.Power != Running || r.vm.drives[slot].Kind != CDROM || len(order) == 0 || slices.Contains(order, slot) {
		return nil
	}
	revert := func(key string) error {
		return r.persist(ctx, func() error {
			return r.api.Do(ctx, http.MethodPut, r.vm.path("config"), r.pastLock(r.vm.path("config"), pveapi.Params{"revert": key}), nil)
		})
	}
	if err := revert("boot"); err != nil || r.vm.config["bootdisk"] == "" {
		return err
	}
	// Any write of an order, even that one, has the older bootdisk removed.
	return revert("bootdisk")
}

// grow enlarges a disk to an absolute size, which is safe to repeat.
type grow struct{ slot, size string }

func (g grow) do(ctx context.Context, r *run) error {
	_, err := r.task(ctx, http.MethodPut, r.vm.path("resize"), pveapi.Params{"disk": g.slot, "size": g.size, "digest": r.vm.digest})
	return err
}

// move copies a disk to another storage or format, and deletes the original.
type move struct{ slot, storage, format string }

func (m move) do(ctx context.Context, r *run) error {
	params := pveapi.Params{"disk": m.slot, "storage": m.storage, "delete": "1", "digest": r.vm.digest}
	if m.format != "" {
		params["format"] = m.format
	}
	_, err := r.task(ctx, http.MethodPost, r.vm.path("move_disk"), params)
	return err
}

type makeTemplate struct{}

func (makeTemplate) do(ctx context.Context, r *run) error {
	_, err := r.task(ctx, http.MethodPost, r.vm.path("template"), nil)
	return err
}

// makeBase follows an import into a template, which Proxmox leaves a plain disk that no linked clone can share.
func (r *run) makeBase(ctx context.Context, slot string) error {
	if !r.vm.Template {
		return nil
	}
	return r.persist(ctx, func() error {
		return r.api.Run(ctx, http.MethodPost, r.vm.path("template"), pveapi.Params{"disk": slot})
	})
}
