package pvelab

import "firstboot/internal/lab/pvelab/schema"

// What the calls on VMs and on containers declare alike.
var (
	skipLock = schema.Object{"skiplock": schema.Boolean}
	vmDigest = schema.Object{"digest": schema.String.Length(40)}
	snapName = idField.Length(40)
	newSize  = schema.Matching(`\+?\d+(\.\d+)?[KMGT]?`)

	configView    = schema.Object{"current": schema.Boolean, "snapshot": snapName}
	featureParams = schema.Object{"feature": schema.Enum("snapshot clone copy").Required(), "snapname": snapName}
	cloneParams   = schema.Object{
		"description": schema.String, "full": schema.Boolean, "newid": vmidField.Required(), "pool": poolField,
		"snapname": snapName, "storage": storageField, "target": nodeField,
	}

	mayClone = allOf(onVM("VM.Clone"), oneOf(on("/vms/{newid}", "VM.Allocate"), on("/pool/{pool}", "VM.Allocate")))
)
