package xo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"firstboot/internal/cloudinit/seed"
	"firstboot/internal/cloudinit/userdata"
	"firstboot/internal/diag"
	"firstboot/internal/xo/xoapi"
)

const (
	blankDriveCure = "With no cidata label cloud-init turns itself off, and writes no log. " +
		"Create the VM again with firstboot, which reads the drive back before the first start."
	haltToRead = "Shut the VM down and run this again, to have the drive's content checked."
)

// driveNotes takes whether the guest has reported, which proves that it had a drive and read it.
func (e *Engine) driveNotes(ctx context.Context, o *Observed, reported bool) ([]diag.Message, error) {
	var notes []diag.Message
	switch {
	case len(o.Seeds) == 0 && reported:
		return []diag.Message{{Summary: "The config drive was removed after the first boot"}}, nil
	case len(o.Seeds) == 0:
		return []diag.Message{diag.Errorf("No config drive", "No disk is named %q, so nothing tells the guest what to do, "+
			"unless a CD or a disk of another name does. Either the VM was created without "+PlainConfig+", "+
			"or it was set to lose the drive after its first boot.", SeedName)}, nil
	case len(o.Seeds) > 1:
		notes = append(notes, diag.Errorf(fmt.Sprintf("%d config drives", len(o.Seeds)),
			"The guest reads one of them and ignores the rest without a word. "+
				"Usually the template has one of its own: delete it there, and create the VM again."))
	}
	for _, drive := range o.Seeds {
		maker := "Xen Orchestra"
		if drive.isOurs() {
			maker = "firstboot"
		}
		notes = append(notes, diag.Infof(fmt.Sprintf("A config drive from %s, at position %d", maker, drive.Position), "VDI %s", drive.ID))
		if !drive.Attached {
			notes = append(notes, e.contentNotes(ctx, o, drive)...)
		} else if !drive.isOurs() {
			// Storage may refuse to export a disk that is in use, and a snapshot would be a write.
			more, err := e.suspicions(ctx, o, drive)
			if err != nil {
				return nil, err
			}
			notes = append(notes, more...)
		}
	}
	return notes, nil
}

func (e *Engine) contentNotes(ctx context.Context, o *Observed, drive Drive) (notes []diag.Message) {
	if o.Power == xoapi.Running {
		notes = append(notes, diag.Warningf("The drive is not plugged in", "The guest does not see it before its next shutdown and start."))
	}
	image, err := e.API.Export(ctx, drive.ID)
	if err != nil {
		return append(notes, diag.Warningf("Cannot read the drive", "%v. It takes the viewer role on the VM.", err))
	}
	documents, err := readConfigDrive(image)
	switch {
	case errors.Is(err, errBlankDrive):
		return append(notes, diag.Errorf("The drive is blank",
			"Its upload failed, and Xen Orchestra attached it all the same. %s", blankDriveCure))
	case err != nil:
		return append(notes, diag.Errorf("The drive is no seed", "cloud-init passes it over: %v.", err))
	}
	return append(notes, documentNotes(documents)...)
}

func documentNotes(d seed.Documents) (notes []diag.Message) {
	if userdata.ForAnotherAgent(d.UserData) {
		return []diag.Message{{Summary: "Its user-data is for another agent than cloud-init, and is not checked"}}
	}
	for _, kind := range userdata.Kinds {
		notes = append(notes, userdata.Review(kind.String()+" on the drive", kind, *kind.In(&d))...)
	}
	if len(notes) == 0 {
		return []diag.Message{{Summary: "Its documents pass the checks"}}
	}
	return notes
}

// suspicions says what can be known, without reading it, of a drive that Xen Orchestra built.
func (e *Engine) suspicions(ctx context.Context, o *Observed, drive Drive) (notes []diag.Message, err error) {
	sr, err := xoapi.Get[xoapi.SR](ctx, e.API, drive.SR)
	if sr == nil {
		return nil, cmp.Or(err, ErrPoolUnlisted)
	}
	pool, err := xoapi.Get[xoapi.Pool](ctx, e.API, o.Pool)
	if pool == nil {
		return nil, cmp.Or(err, ErrPoolUnlisted)
	}
	var version string
	if err := e.API.Read(ctx, "system.getServerVersion", nil, &version); err != nil {
		return nil, err
	}
	where := fmt.Sprintf("It is on SR %q, which is local to a host other than the pool's master", sr.Name)
	switch {
	case sr.Container == pool.ID || sr.Container == pool.Master:
	case losesRedirectedUploads(version):
		notes = append(notes, diag.Errorf("The drive is probably blank",
			"%s. xo-server %s loses such an upload, and reports success. %s", where, version, blankDriveCure))
	default:
		notes = append(notes, diag.Warningf("The drive may be blank",
			"%s. If Xen Orchestra cannot reach that host, it attaches a blank drive and reports success.", where))
	}
	stored, err := xoapi.List(ctx, e.API, func(c xoapi.CloudConfig) bool { return BreaksOnPlaceholders([]byte(c.Template)) })
	for _, config := range stored {
		notes = append(notes, diag.Warningf(fmt.Sprintf("The stored cloud config %q works only in the web page", config.Name),
			"The API leaves {name} and %% as they are, which is not valid YAML. "+
				"If a tool gave it to this VM, cloud-init dropped all of it. firstboot expands them in hostname and fqdn."))
	}
	return append(notes, diag.Warningf("The drive cannot be read while the VM uses it", haltToRead)), err
}

// losesRedirectedUploads is true of xo-server 5.109.2 to 5.114.1.
func losesRedirectedUploads(version string) bool {
	v := make([]int, 3)
	_, err := fmt.Sscanf(version, "%d.%d.%d", &v[0], &v[1], &v[2])
	return err == nil && slices.Compare(v, []int{5, 109, 2}) >= 0 && slices.Compare(v, []int{5, 114, 1}) <= 0
}

// BreaksOnPlaceholders reports user-data that is valid only once the web page of Xen Orchestra has filled in {name}.
func BreaksOnPlaceholders(document []byte) bool {
	return slices.ContainsFunc(userdata.Check(userdata.UserData, document), func(f userdata.Finding) bool {
		return f.Severity == diag.Error && strings.Contains(f.String(), "{name}")
	})
}
