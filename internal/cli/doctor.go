package cli

import (
	"os"
	"strings"

	"github.com/spf13/cobra"
)

func doctorCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor [VM]",
		Short: "Say what a cluster lacks, or why cloud-init did not apply in a VM",
		Long: `Say what a cluster lacks, or why cloud-init did not apply in a VM. It changes nothing.

Without VM it examines the Proxmox cluster: the routes for custom user-data, the
templates, your privileges, and what interrupted runs have left. VM is a Proxmox
VMID or name, also a container's, or the UUID of a VM in Xen Orchestra. When XOA_URL
is set and no Proxmox address is, a name is looked up in Xen Orchestra.

It signs in with the providers' variables. For Proxmox: PM_API_URL, and
PM_API_TOKEN_ID with PM_API_TOKEN_SECRET or PM_USER with PM_PASS; also PM_CA_FILE,
PM_TLS_INSECURE, PM_OTP, PM_PROXY and PM_HTTP_HEADERS. Without PM_API_URL it reads
PROXMOX_VE_ENDPOINT, PROXMOX_VE_API_TOKEN and their kin. For Xen Orchestra: XOA_URL,
and XOA_TOKEN or XOA_USER with XOA_PASSWORD; also XOA_INSECURE.`,
		Example: `  firstboot doctor
  firstboot doctor 104
  firstboot doctor web1 --json
  firstboot doctor 3f2b6c1e-9d4a-47b0-8c55-0a1e7d92b6f4`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			vm, diagnose := strings.TrimSpace(strings.Join(args, "")), diagnoseProxmox
			if uuidForm.MatchString(vm) || os.Getenv("XOA_URL") != "" && !hasProxmoxAddress() {
				diagnose = diagnoseXO
			}
			sections, err := diagnose(cmd.Context(), vm)
			if err != nil {
				return err
			}
			return reportDiagnosis(newPrinter(cmd.OutOrStdout()), sections, asJSON)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the findings as JSON")
	return cmd
}
