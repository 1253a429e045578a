package pvelab

import (
	"slices"
	"strings"

	"firstboot/internal/lab/pvelab/schema"
)

const vmRoot = " /nodes/{node}/qemu/{vmid}"

var (
	bandwidth   = schema.Object{"bwlimit": schema.Integer.Min(0)}
	imageFormat = schema.Enum("raw qcow2 vmdk")
)

func vmEndpoints() []*endpoint {
	var (
		audit     = onVM("VM.Audit")
		disks     = onVM("VM.Config.Disk")
		configure = onVM("VM.Config.Disk", "VM.Config.CDROM", "VM.Config.CPU", "VM.Config.Memory",
			"VM.Config.Network", "VM.Config.HWType", "VM.Config.Options", "VM.Config.Cloudinit")
		keyList = schema.Formatted("pve-configid-list")
		update  = schema.VMOptions.With(skipLock, vmDigest, schema.Object{
			"delete": keyList, "revert": keyList, "force": schema.Boolean.Needs("delete"),
		})
		importing = schema.Object{"import-working-storage": storageField.Since(schema.V84)}
		driveKey  = schema.Enum(strings.Join(schema.DriveKeys, " "))
		volumeKey = schema.Enum(strings.Join(slices.Concat(schema.DriveKeys, schema.UnusedKeys), " "))
	)
	return append(snapshotEndpoints(vmRoot, ofInstance((*call).snapshotVM), schema.Object{"vmstate": schema.Boolean}),
		api("GET /nodes/{node}/qemu", anyone, (*call).listVMs, schema.Object{"full": schema.Boolean}).inWorker(),
		api("POST /nodes/{node}/qemu", anyone, (*call).createVM, schema.VMOptions, importing, bandwidth, schema.Object{
			"archive": schema.String.Length(255), "force": schema.Boolean.Needs("archive"), "unique": schema.Boolean.Needs("archive"),
			"ha-managed": schema.Boolean.Since(schema.V92), "start": schema.Boolean,
			"pool": poolField, "storage": storageField, "vmid": vmidField.Required(),
		}).lacking("live-restore"),
		api("DELETE"+vmRoot, onVM("VM.Allocate"), ofInstance((*call).destroyVM), skipLock,
			schema.Each(schema.Boolean, "destroy-unreferenced-disks purge")),
		api("POST"+vmRoot+"/clone", mayClone, (*call).cloneVM, bandwidth, cloneParams,
			schema.Object{"format": imageFormat, "name": schema.VMOptions["name"]}),
		api("GET"+vmRoot+"/config", audit, ofInstance((*call).getConfig), configView),
		api("PUT"+vmRoot+"/config", configure, (*call).updateConfig, update),
		api("POST"+vmRoot+"/config", configure, (*call).updateConfigInTask, update, importing,
			schema.Object{"background_delay": schema.Integer.Between(1, 30)}),
		api("PUT"+vmRoot+"/unlink", disks, (*call).unlinkDisks, schema.Object{"force": schema.Boolean, "idlist": keyList.Required()}),
		api("GET"+vmRoot+"/pending", audit, ofInstance((*call).getPending)),
		api("GET"+vmRoot+"/feature", audit, ofInstance((*call).getFeature), featureParams).inWorker(),
		api("GET"+vmRoot+"/cloudinit", audit, ofInstance((*call).getCloudInit)),
		api("PUT"+vmRoot+"/cloudinit", onVM("VM.Config.Cloudinit"), (*call).regenerateCloudInit),
		api("GET"+vmRoot+"/cloudinit/dump", audit, ofInstance((*call).dumpCloudInit), schema.Object{
			"type": schema.Enum("user network meta").Required(),
		}),
		api("PUT"+vmRoot+"/resize", disks, (*call).resizeDisk, skipLock, vmDigest, schema.Object{
			"disk": driveKey.Required(), "size": newSize.Required(),
		}),
		api("POST"+vmRoot+"/move_disk", disks, ofInstance((*call).moveOrReassign), bandwidth, vmDigest, schema.Object{
			"delete": schema.Boolean, "disk": volumeKey.Required(), "format": imageFormat, "storage": storageField,
			"target-digest": vmDigest["digest"], "target-disk": volumeKey, "target-vmid": vmidField,
		}),
		api("POST"+vmRoot+"/template", onVM("VM.Allocate"), ofInstance((*call).makeTemplate), schema.Object{"disk": driveKey}),
		api("GET"+vmRoot+"/migrate", onVM("VM.Migrate"),
			ofInstance((*call).migrationPreconditions), schema.Object{"target": nodeField}).inWorker(),
		api("POST"+vmRoot+"/migrate", onVM("VM.Migrate"), (*call).migrateVM, bandwidth, migrationParams,
			schema.Each(schema.Boolean, "force online with-local-disks"), schema.Object{"target": nodeField.Required()}),
	)
}

var migrationParams = schema.Object{
	"migration_network": schema.Formatted("CIDR"), "migration_type": schema.Enum("secure insecure"),
	"targetstorage": schema.Formatted("storage-pair-list"), "with-conntrack-state": schema.Boolean.Since(schema.V92),
}
