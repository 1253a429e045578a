package pvelab

import (
	"slices"
	"strings"

	"firstboot/internal/lab/pvelab/schema"
)

const ctRoot = " /nodes/{node}/lxc/{vmid}"

func containerEndpoints() []*endpoint {
	const status = ctRoot + "/status/"
	var (
		audit     = onVM("VM.Audit")
		disks     = onVM("VM.Config.Disk")
		power     = onVM("VM.PowerMgmt")
		configure = onVM("VM.Config.Disk", "VM.Config.CPU", "VM.Config.Memory", "VM.Config.Network", "VM.Config.Options")
		rate      = schema.Object{"bwlimit": schema.Number.Min(0)}
		timeout   = schema.Object{"timeout": schema.Integer.Min(0)}
		mountKey  = schema.Enum(strings.Join(schema.MountKeys, " "))
		volumeKey = schema.Enum(strings.Join(slices.Concat(schema.MountKeys, schema.UnusedKeys), " "))
		password  = schema.String
	)
	password.MinLength = 5
	return append(snapshotEndpoints(ctRoot, (*call).snapshotContainer, nil),
		api("GET /nodes/{node}/lxc", anyone, (*call).listContainers).inWorker(),
		api("POST /nodes/{node}/lxc", anyone, (*call).createContainer, schema.ContainerOptions, rate,
			schema.Each(schema.Boolean, "force ignore-unpack-errors restore start"), schema.Object{
				"ha-managed": schema.Boolean.Since(schema.V92), "ostemplate": schema.String.Length(255).Required(),
				"password": password, "pool": poolField, "ssh-public-keys": schema.String, "storage": storageField,
				"unique": schema.Boolean.Needs("restore"), "vmid": vmidField.Required(),
			}),
		api("DELETE"+ctRoot, onVM("VM.Allocate"), ofInstance((*call).destroyContainer),
			schema.Each(schema.Boolean, "destroy-unreferenced-disks force purge")),
		api("POST"+ctRoot+"/clone", mayClone, (*call).cloneContainer, rate, cloneParams,
			schema.Object{"hostname": schema.Formatted("dns-name")}),
		api("POST"+ctRoot+"/template", onVM("VM.Allocate"), (*call).makeContainerTemplate),

		api("GET"+ctRoot+"/config", audit, ofInstance((*call).getConfig), configView),
		api("PUT"+ctRoot+"/config", configure, (*call).updateContainer, schema.ContainerOptions, vmDigest,
			schema.Each(schema.Formatted("pve-configid-list"), "delete revert")),
		api("GET"+ctRoot+"/pending", audit, ofInstance((*call).getPending)),
		api("GET"+ctRoot+"/feature", audit, ofInstance((*call).getContainerFeature), featureParams).inWorker(),
		api("GET"+ctRoot+"/interfaces", audit, (*call).listInterfaces).inWorker().since82(),

		api("PUT"+ctRoot+"/resize", disks, ofInstance((*call).resizeMount), vmDigest,
			schema.Object{"disk": mountKey.Required(), "size": newSize.Required()}),
		api("POST"+ctRoot+"/move_volume", disks, (*call).moveMount, rate, vmDigest, schema.Object{
			"delete": schema.Boolean, "storage": storageField, "volume": volumeKey.Required(),
			"target-digest": vmDigest["digest"], "target-vmid": vmidField, "target-volume": volumeKey,
		}),
		api("GET"+ctRoot+"/migrate", onVM("VM.Migrate"), ofInstance((*call).containerPreconditions),
			schema.Object{"target": nodeField}).inWorker().since92(),
		api("POST"+ctRoot+"/migrate", onVM("VM.Migrate"), (*call).migrateContainer, rate, schema.Object{
			"online": schema.Boolean, "restart": schema.Boolean, "target": nodeField.Required(),
			"target-storage": schema.Formatted("storage-pair-list"), "timeout": schema.Integer,
		}),

		api("GET"+status+"current", audit, ofInstance((*call).currentContainerStatus)).inWorker(),
		api("POST"+status+"start", power, (*call).startContainer, skipLock, schema.Object{"debug": schema.Boolean}),
		api("POST"+status+"stop", power, (*call).stopContainer, skipLock, schema.Object{"overrule-shutdown": schema.Boolean}),
		api("POST"+status+"shutdown", power, (*call).shutdownContainer, timeout, schema.Object{"forceStop": schema.Boolean}),
		api("POST"+status+"reboot", power, (*call).rebootContainer, timeout),
	)
}
