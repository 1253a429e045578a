package xo

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"firstboot/internal/cloudinit/seed"
	"firstboot/internal/cloudinit/userdata"
	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/diag"
	"firstboot/internal/poll"
	"firstboot/internal/xo/xoapi"
)

// payload is a seed, and the route that it takes into the VM.
type payload struct {
	sr string
	// builtByXO leaves the making of the drive to Xen Orchestra. That drive has
	// no vendor-data, and the VM's uuid for an instance id.
	builtByXO       bool
	forAnotherAgent bool

	// label is the drive's description, by which a plan knows it.
	label       string
	documents   seed.Documents
	instanceID  string // empty: the VM's uuid
	hasReporter bool
	warnings    []diag.Message
}

func (spec Spec) seedStorage() string { return cmp.Or(spec.CloudInit.SR, spec.Disks[0].SR) }

// choosePayload picks the route. Our own image is the rule. Xen Orchestra's is
// for users who may not import disks, and for guests that may need its layout:
// other agents, and Windows, which a Viridian VM may be.
func choosePayload(spec Spec, mayImport, viridian bool) (*payload, error) {
	c := spec.CloudInit
	p := &payload{sr: spec.seedStorage(), forAnotherAgent: userdata.ForAnotherAgent(c.UserData), label: "a seed not built yet"}
	var beyondXO string
	switch {
	case c.Rerun:
		beyondXO = `its instance id never changes, so cloud-init cannot be made to run again. Use ` + ReplaceOnEdits
	case len(c.VendorData)+len(c.MetaData) > 0:
		beyondXO = "it has no room for vendor-data or meta-data. Leave them out"
	}
	p.builtByXO = !mayImport || beyondXO == "" && (p.forAnotherAgent || viridian)
	if p.builtByXO && beyondXO != "" {
		return nil, fmt.Errorf("this user may not import disks to SR %s, so Xen Orchestra has to build the config drive; "+
			"%s, or get the admin role on that SR", p.sr, beyondXO)
	}
	return p, nil
}

// build composes the documents, and names the seed after a token. A nil payload has nothing to build.
func (p *payload) build(spec Spec, token string) error {
	if p == nil {
		return nil
	}
	c := spec.CloudInit
	settings := userdata.Settings{InstanceID: instancePrefix + token, ForceInstanceID: c.Rerun, Rerun: c.Rerun, KeepHostKeys: c.Rerun}
	if c.wantsVerdict() {
		settings.Boothook = verdict.Reporter(verdict.Proofs{}) // nobody but root can write to xenstore
	}
	composed, err := userdata.Compose(c.Documents, settings)
	if err != nil {
		return err
	}
	if composed.MayReformat && c.Rerun {
		return errors.New("a rerun could format or partition a disk again: user-data has fs_setup or disk_setup, " +
			"and turns off vendor-data, which carries the guard against that. Remove `vendor_data` from it, or set " + diag.IgnoreEdits)
	}
	p.label = labelPrefix + token
	if !p.builtByXO {
		p.warnings = composed.Warnings("VM " + spec.Name)
		p.documents, p.instanceID, p.hasReporter = composed.Documents, composed.InstanceID, composed.RunsBoothook
		return nil
	}
	p.documents = seed.Documents{UserData: composed.UserData, NetworkConfig: composed.NetworkConfig}
	p.hasReporter = c.wantsVerdict() && !p.forAnotherAgent
	if p.hasReporter {
		// Vendor-data is composed as the boothook and then the given parts, which is what user-data must be here.
		joined, err := userdata.Compose(seed.Documents{VendorData: composed.UserData}, userdata.Settings{Boothook: settings.Boothook})
		p.documents.UserData = joined.VendorData
		return err
	}
	if len(p.documents.UserData) == 0 {
		p.documents.UserData = []byte("#cloud-config\n{}\n") // Xen Orchestra makes no drive without user-data
	}
	return nil
}

func (p *payload) instanceIDOr(uuid string) string { return cmp.Or(p.instanceID, uuid) }

func (p *payload) isAmong(drives []Drive) bool {
	return slices.ContainsFunc(drives, func(d Drive) bool { return d.Description == p.label })
}

// deliver gives a halted VM its seed, and reads the seed back: Xen Orchestra
// is known to attach a blank drive when an upload fails, and to report success.
func (e *Engine) deliver(ctx context.Context, vm *Observed, p *payload) error {
	if p.builtByXO {
		return e.deliverThroughXO(ctx, vm, p)
	}
	image := seed.Build(p.documents)
	var id string
	err := xoapi.ThroughOutage(ctx, func() (err error) {
		// Before, in case a killed run or an attempt left an upload; after, in case this one does.
		_ = e.sweepUploads(ctx, p, "") // what stays is no reason to withhold the seed
		id, err = e.API.Import(ctx, xoapi.Image{
			SR: p.sr, Name: SeedName, Description: p.label, Content: bytes.NewReader(image), Size: int64(len(image)),
		})
		return err
	})
	if err == nil {
		err = e.readBack(ctx, id, p, func(content []byte) bool { return bytes.HasPrefix(content, image) })
	}
	if err == nil {
		err = e.write(ctx, "vm.attachDisk", xoapi.Params{"vm": vm.ID, "vdi": id})
		if errors.Is(err, xoapi.ErrReplyLost) && ctx.Err() == nil {
			return err
		}
	}
	if err != nil {
		return errors.Join(err, e.sweepUploads(ctx, p, id))
	}
	return nil
}

// sweepUploads deletes a failed upload, if its id is known, and the other copies of the seed that no VM has, as they hold its secrets.
func (e *Engine) sweepUploads(ctx context.Context, p *payload, failed string) (left error) {
	ctx, cancel := e.cleanupContext(ctx)
	defer cancel()
	if failed != "" {
		left = e.deleteUpload(ctx, failed)
	}
	uploads, _ := xoapi.Find[xoapi.VDI](ctx, e.API, xoapi.Params{"name_label": SeedName, "name_description": p.label})
	for _, upload := range uploads {
		if upload.ID != failed && !slices.ContainsFunc(upload.VBDs, func(vbd string) bool { return e.mayBeAGuests(ctx, vbd) }) {
			left = errors.Join(left, e.deleteUpload(ctx, upload.ID))
		}
	}
	return left
}

// mayBeAGuests is false for a VBD that is gone, and for the one by which a host's control domain has a disk during a transfer.
func (e *Engine) mayBeAGuests(ctx context.Context, id string) bool {
	vbd, err := xoapi.Get[xoapi.VBD](ctx, e.API, id)
	if vbd == nil {
		return err != nil
	}
	dom0, _ := xoapi.Get[xoapi.ControlDomain](ctx, e.API, vbd.VM)
	return dom0 == nil
}

// deleteUpload tries again, since the control domain lets go of a disk only after a transfer's last byte.
func (e *Engine) deleteUpload(ctx context.Context, id string) error {
	for backoff := (poll.Backoff{Min: 100 * time.Millisecond, Max: 2 * time.Second}); ; {
		err := e.API.Call(ctx, "vdi.delete", xoapi.Params{"id": id}, nil)
		if err == nil {
			return nil
		}
		if xoapi.HasCode(err, xoapi.Unauthorized) || backoff.Pause(ctx) != nil {
			return fmt.Errorf("the seed, with any secrets in it, is still on the SR (%s): delete it with `xo-cli vdi.delete id=%s`",
				err.Error(), id)
		}
		if listed, err := e.API.Listed(ctx, id); err == nil && !listed {
			return nil
		}
	}
}

func (e *Engine) deliverThroughXO(ctx context.Context, vm *Observed, p *payload) error {
	params := xoapi.Params{"vm": vm.ID, "sr": p.sr, "config": string(p.documents.UserData)}
	if len(p.documents.NetworkConfig) > 0 {
		params["networkConfig"] = string(p.documents.NetworkConfig)
	}
	if err := e.write(ctx, "vm.createCloudInitConfigDrive", params); err != nil && !errors.Is(err, xoapi.ErrReplyLost) {
		return err
	}
	var drive *Drive
	if _, err := e.awaitWrite(ctx, vm.ID, func(o *Observed) bool {
		drive = first(o.Seeds, func(d Drive) bool { return !slices.Contains(vm.VBDs, d.VBD) })
		return drive != nil
	}); err != nil {
		return err
	}
	if err := e.readBack(ctx, drive.ID, p, func(content []byte) bool {
		read, err := readConfigDrive(content)
		return err == nil && bytes.Equal(read.UserData, p.documents.UserData) &&
			bytes.Equal(read.NetworkConfig, p.documents.NetworkConfig) && bytes.Contains(read.MetaData, []byte(vm.UUID))
	}); err != nil {
		return err
	}
	return e.write(ctx, "vdi.set", xoapi.Params{"id": drive.ID, "name_description": p.label})
}

func (e *Engine) readBack(ctx context.Context, id string, p *payload, intact func([]byte) bool) error {
	if _, err := AwaitObject(ctx, e, id, func(*xoapi.VDI) bool { return true }); err != nil {
		return err
	}
	content, err := e.API.Export(ctx, id)
	if err != nil {
		return fmt.Errorf("reading it back: %w", err)
	}
	if !intact(content) {
		return fmt.Errorf("the drive on SR %s reads back blank or damaged, though Xen Orchestra reported success, "+
			"so the VM was not started with it. Xen Orchestra has to reach every host of the pool, not only the master; "+
			"xo-server 5.109.2 to 5.114.1 also lose such uploads. Fix that, or put the seed on a shared SR", p.sr)
	}
	return nil
}
