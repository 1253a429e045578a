package vm

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"firstboot/internal/cloudinit/userdata"
	"firstboot/internal/diag"
	"firstboot/internal/fingerprint"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/guest"
	"firstboot/internal/pve/storage"
)

// compose joins the documents and the settings.
func (c *CloudInit) compose(settings userdata.Settings) (userdata.Composed, error) {
	if c.AreSnippets {
		return userdata.ComposeSnippets(c.Documents, settings)
	}
	return userdata.Compose(c.Documents, settings)
}

// snippetDigest leaves out the settings that a snippet takes the place of. Those that make up user-data count as that document.
func snippetDigest(c *CloudInit, given userdata.Settings, password string) storage.SeedDigest {
	d := userdata.CanonicalDocuments(c.Documents)
	documents, settings := []string{"snippets", string(d.UserData), string(d.VendorData), string(d.MetaData), string(d.NetworkConfig)}, ""
	if len(d.UserData) == 0 {
		documents = append(documents, given.Name, given.User, password, fmt.Sprint(given.SSHKeys, given.Upgrade, given.SearchDomains))
	}
	if len(d.NetworkConfig) == 0 {
		addressed := slices.DeleteFunc(given.Interfaces, func(nic userdata.Interface) bool { return nic.IPv4+nic.IPv6 == "" })
		settings = fmt.Sprint(addressed, given.Nameservers, given.SearchDomains)
	}
	content := fingerprint.Of(documents...)
	return storage.SeedDigest{Documents: content, Content: content, Settings: fingerprint.Of(settings)}
}

// reachesGuest is false for an option that goes into no document of the seed.
func (c *CloudInit) reachesGuest(key string) bool {
	switch family := config.Family(key); {
	case c == nil || !c.AreSnippets:
		return true
	case family == "ipconfigN" || family == "netN" || key == "nameserver" || key == "searchdomain":
		return len(c.NetworkConfig) == 0
	}
	return len(c.UserData) == 0
}

// addAccount gives generated user-data what only the VM knows: its name for want of another, and a password that the Spec lacks.
func (r *run) addAccount(ctx context.Context, settings *userdata.Settings, values map[string]string) (err error) {
	if documents := r.spec.CloudInit; documents.AreSnippets && len(documents.UserData) == 0 {
		settings.Name = cmp.Or(settings.Name, fmt.Sprint("VM", r.Guest.VMID))
	} else if documents.AreSnippets || !r.spec.keepsPassword() {
		return nil
	}
	if settings.Password == "" && values["cipassword"] != "" {
		settings.Password, err = storedPassword(ctx, r.Client, r.vm())
	}
	return err
}

// checkSnippetLayout tells a VM that expects another kind of drive than NoCloud's.
func (p *planner) checkSnippetLayout() {
	switch kind := p.config["citype"]; {
	case !p.spec.CloudInit.AreSnippets || kind == "nocloud":
	case isWindows(p.config):
		p.Refuse(diag.Seed, "Windows would not read these snippets",
			"%s expects a drive of type configdrive2, and a seed is of type nocloud. "+
				"Set that type, and turn on cloudbase-init's NoCloud service; or put the snippets on the node, and name them by their ids.",
			p.VM)
	case kind != "":
		p.Warn("citype", "The drive's type does nothing here", "%s gets its snippets on a seed, which is of type nocloud and not %s.",
			p.VM, kind)
	}
}

// checkInheritedSeed stops a clone that counts on its template's documents. The API cannot read them back, and the
// template's seed has the template's addresses. A VM that is no template has booted with them, so its clone has what they did.
func (p *planner) checkInheritedSeed(template *guest.Guest) {
	hasOwn := p.spec.CloudInit != nil || p.spec.Options["cicustom"] != "" || p.spec.Undecided.Hardware
	if p.spec.Inherits && !hasOwn && template != nil && template.Template && template.Has(storage.Drive.IsOwnSeed) {
		p.Refuse("clone", "A clone cannot inherit documents", "%s has its snippets in a seed, which cannot be read back, so %s "+
			"would never get them. Give the clone the same documents.", template, p.VM)
	}
}

// snippetsOnNode are the files that the Spec's cicustom names, where they are to be looked for.
func (s Spec) snippetsOnNode() []string {
	if !s.FindsSnippets {
		return nil
	}
	return slices.Sorted(maps.Values(config.VM.Fields("cicustom", s.Options["cicustom"])))
}

// checkSnippetsOnNode refuses a file without which the VM would not start.
func (p *planner) checkSnippetsOnNode() {
	for _, file := range p.spec.snippetsOnNode() {
		p.RefuseIfMissing("cicustom", file, fmt.Sprintf("Node %s has no such snippet. %s", p.Node, diag.PassSnippet))
	}
}
