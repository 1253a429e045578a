package modelguest

import (
	"cmp"
	"strings"
)

// resolver is the DNS configuration of a card.
type resolver struct{ servers, search []string }

// add takes lists, or words in one text.
func (r *resolver) add(servers, search any) {
	r.servers = append(r.servers, strings.Fields(strings.Join(texts(servers), " "))...)
	r.search = append(r.search, strings.Fields(strings.Join(texts(search), " "))...)
}

// configureResolver lists the name servers of the cards that are there, as systemd-resolved does.
func (b *boot) configureResolver() {
	var lines, search []string
	for _, card := range b.cards() {
		for _, l := range card.links {
			for _, server := range l.servers {
				lines = addOnce(lines, "nameserver "+server+"\n")
			}
			for _, domain := range l.search {
				search = addOnce(search, domain)
			}
		}
	}
	content := strings.Join(lines, "") + "search " + cmp.Or(strings.Join(search, " "), ".") + "\n"
	b.system.write("/run/systemd/resolve/resolv.conf", content)
	b.system.write("/etc/resolv.conf", content)
}
