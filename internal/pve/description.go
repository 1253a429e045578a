package pve

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"firstboot/internal/cloudinit/verdict"
)

// description is a VM's description, apart from the lines that the engine may keep in it.
type description struct {
	text string
	// marker is present while the VM is being created.
	marker string
	// lease counts the renewals of a marker that is a lease, or is leaseEnded.
	lease string
	// seed is the record of a front door that has no state.
	seed *SeedRecord
	// verdict is that front door's too. A failure is noted whoever found it, for everyone else to see.
	verdict verdict.Record
	chores  chores
	// newer is the start of a line that this release cannot read, such as "seed v2".
	newer string
}

// descriptionLimit is Proxmox's.
const descriptionLimit = 8192

var (
	markerLine  = regexp.MustCompile(`(?m)^firstboot is creating this VM \(marker v1:([[:alnum:]]+(?:_lease\d+)?)(?:_(\w+))?\)\s*$`)
	seedLine    = regexp.MustCompile(`(?m)^<!-- firstboot seed v1 (\{.*\}) -->\s*$`)
	verdictLine = regexp.MustCompile(`(?m)^<!-- firstboot verdict v1 (\{.*\}) -->\s*$`)
	choresLine  = regexp.MustCompile(`(?m)^<!-- firstboot chores v1 (\{.*\}) -->\s*$`)
	newerLine   = regexp.MustCompile(`(?m)^(?:firstboot is creating this VM \(|<!-- firstboot )(\w+ v(?:[2-9]|[1-9]\d+))\b`)
)

func parseDescription(raw string) description {
	var d description
	if match := markerLine.FindStringSubmatch(raw); match != nil {
		d.marker, d.lease = match[1], match[2]
	}
	if match := newerLine.FindStringSubmatch(raw); match != nil {
		d.newer = match[1]
	}
	var seed struct {
		SeedRecord
		Verdict verdict.Status // before it had a line of its own
	}
	if match := seedLine.FindStringSubmatch(raw); match != nil && json.Unmarshal([]byte(match[1]), &seed) == nil {
		if d.seed = &seed.SeedRecord; seed.Verdict != "" {
			d.verdict.Status = seed.Verdict
		}
	}
	if match := verdictLine.FindStringSubmatch(raw); match != nil && json.Unmarshal([]byte(match[1]), &d.verdict) != nil {
		d.verdict = verdict.Record{}
	}
	if match := choresLine.FindStringSubmatch(raw); match != nil && json.Unmarshal([]byte(match[1]), &d.chores) != nil {
		d.chores = chores{}
	}
	for _, line := range []*regexp.Regexp{markerLine, seedLine, verdictLine, choresLine} {
		raw = line.ReplaceAllString(raw, "")
	}
	d.text = strings.TrimRight(raw, " \t\r\n")
	return d
}

// CheckNotes refuses a VM in whose notes a newer release has written.
func (vm *VM) CheckNotes() error {
	if vm.description.newer == "" {
		return nil
	}
	return fmt.Errorf("the notes of %s have a line from a newer firstboot (%s): upgrade this one", vm, vm.description.newer)
}

func (d description) String() string {
	text := d.format()
	if len(text) > descriptionLimit {
		d.verdict.Detail = ""
		return d.format()
	}
	return text
}

func (d description) format() string {
	text := strings.TrimRight(d.text, " \t\r\n")
	if d.seed != nil {
		data, _ := json.Marshal(d.seed) // plain data always encodes
		text += "\n\n<!-- firstboot seed v1 " + string(data) + " -->"
	}
	if d.verdict.Status != "" {
		data, _ := json.Marshal(d.verdict)
		text += "\n\n<!-- firstboot verdict v1 " + string(data) + " -->"
	}
	if d.chores != (chores{}) {
		data, _ := json.Marshal(d.chores)
		text += "\n\n<!-- firstboot chores v1 " + string(data) + " -->"
	}
	if d.marker != "" {
		text += "\n\nfirstboot is creating this VM (marker v1:" + strings.TrimSuffix(d.marker+"_"+d.lease, "_") + ")"
	}
	return strings.TrimLeft(text, "\n")
}
