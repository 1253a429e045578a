package vm

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"firstboot/internal/cloudinit/userdata"
)

// addNodeResolver gives a seed the name servers and the search domain that Proxmox's own drive would take from the node.
// They are read from that drive's network document, which takes no privilege on the node.
func (r *run) addNodeResolver(ctx context.Context, settings *userdata.Settings) error {
	isStatic := func(i userdata.Interface) bool { return strings.Contains(i.IPv4+i.IPv6, "/") }
	isComplete := len(settings.Nameservers) > 0 && len(settings.SearchDomains) > 0
	isUsed := r.spec.CloudInit.AreSnippets || slices.ContainsFunc(settings.Interfaces, isStatic)
	if isComplete || len(r.spec.CloudInit.NetworkConfig) > 0 || !isUsed {
		return nil
	}
	network, err := r.dump(ctx, "network")
	settings.HostNameservers, settings.HostSearchDomains = parseResolver(network)
	return err
}

var resolverOption = regexp.MustCompile(`(?m)^\s*dns[_-](nameservers|search) (.*)$`)

// parseResolver reads the document of citype nocloud, or the interfaces file of configdrive2.
func parseResolver(network string) (servers, domains []string) {
	var document struct {
		Config []struct {
			Type            string
			Address, Search []string
		}
	}
	_ = yaml.Unmarshal([]byte(network), &document) // an interfaces file is no YAML
	for _, entry := range document.Config {
		if entry.Type == "nameserver" {
			return entry.Address, entry.Search
		}
	}
	options := map[string][]string{}
	for _, match := range resolverOption.FindAllStringSubmatch(network, -1) {
		options[match[1]] = strings.Fields(match[2])
	}
	return options["nameservers"], options["search"]
}
