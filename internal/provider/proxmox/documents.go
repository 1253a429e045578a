package proxmox

import (
	"cmp"
	"time"

	"firstboot/internal/cloudinit/seed"
	"firstboot/internal/cloudinit/userdata"
	"firstboot/internal/cloudinit/verdict"
	"firstboot/internal/provider/tfresource"
	"firstboot/internal/pve"
)

func (r request) cloudInit() *pve.CloudInit {
	block := r.root.Block("cloud_init")
	if block == nil {
		if r.root.IsUnknown("cloud_init") {
			return &pve.CloudInit{}
		}
		return nil
	}
	cloudInit := &pve.CloudInit{
		Documents:       documentsOf(block.Text),
		UserDataVersion: block.Text("user_data_wo_version"),
		Storage:         block.Text("storage"),
		IgnoreChanges:   block.Text("on_change") == "ignore",
	}
	if cloudInit.UserDataVersion != "" {
		cloudInit.UserData = []byte(r.config.Block("cloud_init").Text("user_data_wo"))
	}
	cloudInit.Former.Password = cmp.Or(r.prior.root.Text("cipassword_wo_version"), r.prior.root.Text("cipassword"))
	cloudInit.Former.UserDataVersion = r.prior.root.Block("cloud_init").Text("user_data_wo_version")
	return cloudInit
}

// documentsOf reads the documents by the names that both resources give them.
func documentsOf(text func(name string) string) (documents seed.Documents) {
	for _, kind := range userdata.Kinds {
		if content := text(kind.Argument()); content != "" {
			*kind.In(&documents) = []byte(content)
		}
	}
	return documents
}

func firstBootOf(vm tfresource.Object) pve.FirstBoot {
	block := vm.Block("first_boot")
	return pve.FirstBoot{
		Policy: verdict.Policy{
			Verify:   cmp.Or(verdict.Mode(block.Text("verify")), verdict.Auto),
			Timeout:  cmp.Or(durationOf(block, "timeout"), verdict.DefaultTimeout),
			Patience: cmp.Or(time.Duration(vm.Int("agent_timeout"))*time.Second, verdict.DefaultPatience),
		},
		Confidential: vm.Block("cloud_init").Text("user_data_wo_version") != "",
	}
}
