package proxmox

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"

	"firstboot/internal/provider/tfkit"
	"firstboot/internal/pve/cluster"
)

func bpgArguments() map[string]schema.Attribute {
	plain, secret, boolean := tfkit.OptionalText, tfkit.SecretText, tfkit.OptionalFlag
	id := func(description string) schema.Attribute {
		checks := []validator.Int64{int64validator.Between(100, 999_999_999)}
		return schema.Int64Attribute{Optional: true, Description: description, Validators: checks}
	}
	return map[string]schema.Attribute{
		"endpoint":  plain("The server's address, such as `https://pve.example.com:8006/`. Variable: `PROXMOX_VE_ENDPOINT`."),
		"api_token": secret("`USER@REALM!NAME=SECRET`. It wins over a ticket and a password. Variable: `PROXMOX_VE_API_TOKEN`."),
		"auth_ticket": secret("The ticket of an earlier sign-in. It wins over a password. " +
			"Variable: `PROXMOX_VE_AUTH_TICKET`."),
		"csrf_prevention_token": secret("The token that came with that ticket. Variable: `PROXMOX_VE_CSRF_PREVENTION_TOKEN`."),
		"username":              plain("A user, as `name@realm`, to sign in as. Variable: `PROXMOX_VE_USERNAME`."),
		"password":              secret("That user's password. Variable: `PROXMOX_VE_PASSWORD`."),
		"otp":                   secret("That user's one-time code. Variable: `PROXMOX_VE_OTP`."),
		"insecure":              boolean("Do not verify the server's certificate. Variable: `PROXMOX_VE_INSECURE`. Default: `false`."),
		"min_tls": plain("The lowest version of TLS, from `1.0` to `1.3`. Variable: `PROXMOX_VE_MIN_TLS`. " +
			"Default: `1.3` with `endpoint`, and `1.2` with `pm_api_url`."),
		"tmp_dir": plain("Where a file waits between its download and its upload. Variable: `PROXMOX_VE_TMPDIR`. " +
			"Default: `TMPDIR`, else `/var/tmp`."),
		"random_vm_ids":      boolean("Draw the id of a new guest by chance, instead of taking the lowest. Default: `false`."),
		"random_vm_id_start": id("The lowest id to draw. Default: `10000`."),
		"random_vm_id_end":   id("The highest id to draw. Default: `99999`."),
	}
}

func sshBlock() schema.Block {
	const idle = "Does nothing."
	plain, secret, boolean := tfkit.OptionalText(idle), tfkit.SecretText(idle), tfkit.OptionalFlag(idle)
	return schema.ListNestedBlock{
		Description: "Accepted, and not needed: the provider never uses SSH.",
		Validators:  []validator.List{listvalidator.SizeAtMost(1)},
		NestedObject: schema.NestedBlockObject{
			Attributes: map[string]schema.Attribute{
				"agent": boolean, "agent_forwarding": boolean, "agent_socket": plain, "node_address_source": plain,
				"username": plain, "password": secret, "private_key": secret,
				"socks5_server": plain, "socks5_username": plain, "socks5_password": secret,
			},
			Blocks: map[string]schema.Block{"node": schema.ListNestedBlock{NestedObject: schema.NestedBlockObject{
				Attributes: map[string]schema.Attribute{"name": plain, "address": plain, "port": tfkit.OptionalCount(idle)},
			}}},
		},
	}
}

func (s settings) randomIDs() (cluster.IDRange, error) {
	if s.Text("random_vm_ids") != "true" {
		return cluster.IDRange{}, nil
	}
	ids := cluster.IDRange{First: cmp.Or(s.number("random_vm_id_start"), 10000), Last: cmp.Or(s.number("random_vm_id_end"), 99999)}
	if ids.First > ids.Last {
		return ids, fmt.Errorf("random_vm_id_start is %d, which is above random_vm_id_end, %d", ids.First, ids.Last)
	}
	return ids, nil
}

// number is 0 for an argument that is unset.
func (s settings) number(name string) int {
	value, _ := strconv.Atoi(s.Text(name))
	return value
}
