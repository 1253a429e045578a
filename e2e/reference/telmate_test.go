package reference_test

import (
	"encoding/json"
	"os"
	"reflect"
	"regexp"
	"testing"

	"firstboot/e2e/reference"
	"firstboot/internal/testenv"
)

var (
	// proxmox_lxc_guest is not served, and cpu = "host" cannot share a schema with cpu {}.
	notServed = regexp.MustCompile(`^proxmox_lxc_guest|^proxmox_vm_qemu\.cpu$`)
	// Only text takes the numbers, booleans and words that the generations wrote here.
	widenedToText = regexp.MustCompile(`^proxmox_vm_qemu\.disk\.(slot|backup|discard|iothread|replicate|ssd)$`)
	// Telmate's library makes every id settable, to no effect.
	resourceID = regexp.MustCompile(`^\w+\.id$`)
)

func TestSchemaTakesAllThatTelmatesDid(t *testing.T) {
	ours := servedSchemas(t, `provider "proxmox" {}`)["proxmox"]
	for _, release := range []string{"2.9.14", "3.0.2-rc09"} {
		t.Run(release, func(t *testing.T) {
			var theirs reference.Provider
			data, err := os.ReadFile(testenv.Shared(t, "peers/schemas/telmate-"+release+".json"))
			if err == nil {
				err = json.Unmarshal(data, &theirs)
			}
			if err != nil || len(theirs.Resources) == 0 {
				t.Fatalf("no resources were read: %v", err)
			}
			covers(t, "provider", ours.Provider.Block, theirs.Provider.Block)
			for name, schema := range theirs.Resources {
				if !notServed.MatchString(name) {
					covers(t, name, ours.Resources[name].Block, schema.Block)
				}
			}
			for name, schema := range theirs.DataSources {
				covers(t, name, ours.DataSources[name].Block, schema.Block)
			}
		})
	}
}

func covers(t *testing.T, path string, ours, theirs reference.Block) {
	t.Helper()
	for name, their := range theirs.Attributes {
		switch our, found := ours.Attributes[name]; {
		case notServed.MatchString(path + "." + name):
		case !found:
			t.Errorf("%s.%s is missing", path, name)
		case !reflect.DeepEqual(our.Type, their.Type) && (our.Type != "string" || !widenedToText.MatchString(path+"."+name)):
			t.Errorf("%s.%s is a %v, not a %v", path, name, our.Type, their.Type)
		case (their.Optional || their.Required) && !our.Optional && !our.Required && !resourceID.MatchString(path+"."+name):
			t.Errorf("%s.%s cannot be set", path, name)
		case their.Sensitive && !our.Sensitive:
			t.Errorf("%s.%s is not sensitive", path, name)
		}
	}
	for name, our := range ours.Attributes {
		if our.Required && !theirs.Attributes[name].Required {
			t.Errorf("%s.%s is newly required", path, name)
		}
		if our.Description == "" {
			t.Errorf("%s.%s has no description", path, name)
		}
	}
	for name, their := range theirs.Nested {
		our, found := ours.Nested[name]
		if !found || our.Nesting != their.Nesting || our.Max != 0 && our.Max < their.Max {
			t.Errorf("block %s.%s is %q with at most %d, not %q with at most %d",
				path, name, our.Nesting, our.Max, their.Nesting, their.Max)
		}
		covers(t, path+"."+name, our.Block, their.Block)
	}
}
