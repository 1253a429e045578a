package xoapi

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Object is a kind of object that Xen Orchestra mirrors from a pool.
type Object interface {
	// Type is the kind's name in filters.
	Type() string
	Identity() string
}

// Find returns the objects that match a filter, in the order of their ids. The
// server does the filtering: a field matches by equality, an array by inclusion.
func Find[T Object](ctx context.Context, c *Client, filter Params) ([]T, error) {
	var kind T
	typed := Params{"type": kind.Type()}
	maps.Copy(typed, filter)
	var byID map[string]T
	if err := c.Read(ctx, "xo.getAllObjects", Params{"filter": typed}, &byID); err != nil {
		return nil, err
	}
	var found []T
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		found = append(found, byID[id])
	}
	return found, nil
}

// Get returns the object with an id, or nil if none is listed.
func Get[T Object](ctx context.Context, c *Client, id string) (*T, error) {
	found, err := Find[T](ctx, c, Params{"id": id})
	if len(found) == 0 {
		return nil, err
	}
	return &found[0], nil
}

// Listed reports whether Xen Orchestra lists an object of any kind with this id.
func (c *Client) Listed(ctx context.Context, id string) (bool, error) {
	var found map[string]json.RawMessage
	err := c.Read(ctx, "xo.getAllObjects", Params{"filter": Params{"id": id}}, &found)
	return len(found) > 0, err
}

// Number is an integer that versions of Xen Orchestra send as a number, a string
// or null. What is no integer reads as zero.
type Number int64

// UnmarshalJSON implements json.Unmarshaler.
func (n *Number) UnmarshalJSON(data []byte) error {
	parsed, _ := strconv.ParseInt(strings.Trim(string(data), `"`), 10, 64)
	*n = Number(parsed)
	return nil
}

// Common holds the fields that objects share.
type Common struct {
	ID          string   `json:"id"`
	UUID        string   `json:"uuid"`
	Pool        string   `json:"$pool"`
	Name        string   `json:"name_label"`
	Description string   `json:"name_description"`
	Tags        []string `json:"tags"`
}

// Identity is the object's id.
func (c Common) Identity() string { return c.ID }

// PowerState is whether a VM runs.
type PowerState string

// The power states.
const (
	Running   PowerState = "Running"
	Halted    PowerState = "Halted"
	Paused    PowerState = "Paused"
	Suspended PowerState = "Suspended"
)

// VM is a virtual machine.
type VM struct {
	Common
	Power     PowerState `json:"power_state"`
	Container string     `json:"$container"`
	CPUs      struct{ Max, Number Number }
	// Each pair is a minimum and a maximum, in bytes.
	Memory            struct{ Static, Dynamic [2]int64 }
	Boot              struct{ Firmware string }
	VGA               string
	VideoRAM          Number
	CoresPerSocket    Number
	CPUCap, CPUWeight Number
	StartDelay        Number
	StartTime         Number // in Unix seconds
	SecureBoot        bool
	Viridian          bool
	NestedHVM         bool   `json:"expNestedHvm"`
	NestedVirt        *bool  `json:"isNestedVirtEnabled"` // nil on a server that knows only NestedHVM
	AutoPowerOn       bool   `json:"auto_poweron"`
	HighAvailability  string `json:"high_availability"`
	AffinityHost      string
	ResourceSet       string
	BlockedOperations map[string]string
	Operations        map[string]string `json:"current_operations"`
	Addresses         map[string]string
	HasGuestTools     bool `json:"managementAgentDetected"`
	// XenStore is nil before xo-server 5.133.
	XenStore map[string]string `json:"xenStoreData"`
	Creation struct{ Template string }
	VBDs     []string `json:"$VBDs"`
	VIFs     []string
}

// Template is a VM to clone.
type Template struct{ VM }

// ControlDomain is a host's dom0.
type ControlDomain struct{ Common }

// VBD ties a disk or a CD to a VM.
type VBD struct {
	Common
	VM       string
	VDI      string // empty in an empty CD drive
	Position Number
	Attached bool
	IsCD     bool `json:"is_cd_drive"`
}

// VDI is a disk image.
type VDI struct {
	Common
	Size   int64
	Parent string
	SR     string   `json:"$SR"`
	VBDs   []string `json:"$VBDs"`
}

// VIF is a VM's network card.
type VIF struct {
	Common
	Device   Number
	MAC      string
	Attached bool
	Network  string `json:"$network"`
}

// SR is a storage repository.
type SR struct {
	Common
	Kind          string `json:"SR_type"`
	Container     string `json:"$container"`
	Size, Usage   int64
	PhysicalUsage int64 `json:"physical_usage"`
}

// Network is a pool-wide switch.
type Network struct {
	Common
	Bridge                          string
	MTU                             Number
	Automatic, DefaultIsLocked, NBD bool
	PIFs                            []string
}

// PIF is a host's interface: a card, a VLAN on one, or a bond.
type PIF struct {
	Common
	Device                              string
	VLAN                                Number // -1: untagged
	Host                                string `json:"$host"`
	Network                             string `json:"$network"`
	Attached, IsBondMaster, IsBondSlave bool
	BondMaster                          string
	BondSlaves                          []string
}

// Bond joins interfaces of one host.
type Bond struct {
	Common
	Mode string
}

// Processors counts physical CPUs.
type Processors struct{ Cores, Sockets Number }

// Pool is a group of hosts.
type Pool struct {
	Common
	Master    string
	DefaultSR string     `json:"default_SR"`
	CPUs      Processors `json:"cpus"`
}

// Host is a hypervisor.
type Host struct {
	Common
	CPUs Processors `json:"cpus"`
	// Details claims the key "CPUs", which would otherwise fold onto "cpus".
	Details json.RawMessage `json:"CPUs"`
	Memory  struct{ Size, Usage int64 }
}

// Type implements Object.
func (VM) Type() string { return "VM" }

// Type implements Object.
func (Template) Type() string { return "VM-template" }

// Type implements Object.
func (ControlDomain) Type() string { return "VM-controller" }

// Type implements Object.
func (VBD) Type() string { return "VBD" }

// Type implements Object.
func (VDI) Type() string { return "VDI" }

// Type implements Object.
func (VIF) Type() string { return "VIF" }

// Type implements Object.
func (SR) Type() string { return "SR" }

// Type implements Object.
func (Network) Type() string { return "network" }

// Type implements Object.
func (PIF) Type() string { return "PIF" }

// Type implements Object.
func (Bond) Type() string { return "bond" }

// Type implements Object.
func (Pool) Type() string { return "pool" }

// Type implements Object.
func (Host) Type() string { return "host" }
