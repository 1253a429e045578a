package vm

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/pveapi"
	"firstboot/internal/pve/storage"
)

// ownFilePrefix starts the name of every file that is uploaded for this VM alone.
// The names repeat, so that the run after a killed one overwrites what that left.
func ownFilePrefix(vm *guest.Guest) string {
	return storage.PlainStamp + "-" + cmp.Or(vm.Identity(), fmt.Sprint(vm.VMID))
}

// removeOwnFile never touches a file of the template that the VM was cloned from.
func (r *run) removeOwnFile(ctx context.Context, volume string) {
	if prefix := "/" + ownFilePrefix(r.Guest); !strings.Contains(volume, prefix+"-") && !strings.HasSuffix(volume, prefix+".raw") {
		return
	}
	notes, err := r.Files.Remove(ctx, r.Guest.Node, volume)
	r.Result.Notes = append(r.Result.Notes, notes...)
	if err != nil {
		r.Warn("An old seed was left behind", "Delete %s on node %s by hand: %v", volume, r.Guest.Node, err)
	}
}

// sweepUploads removes what a run left that was killed just after it had attached a seed, which no record then knows.
func (r *run) sweepUploads(ctx context.Context) {
	attached := r.vm().ownSeed()
	if !attached.Stamp().IsBuilt() || r.Guest.Record.Seed != nil && r.Guest.Record.Seed.Stamp == attached.Stamp() {
		return
	}
	// Whatever fails here, doctor lists the file.
	survey, err := r.Survey(ctx)
	if err != nil || r.SurveyRoutes(ctx, survey, r.Guest.Node) != nil {
		return
	}
	route, err := storage.SeedRoute(survey, r.Guest.Node)
	if err != nil {
		return
	}
	files, _ := r.Files.Volumes(ctx, time.Now(), r.Guest.Node, route.Storage.Name, pveapi.Params{"content": route.Content})
	for _, file := range files {
		if file != attached.Volume {
			r.removeOwnFile(ctx, file)
		}
	}
}
