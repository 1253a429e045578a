package ct

import (
	"cmp"
	"slices"
	"strings"

	"firstboot/internal/fingerprint"
	"firstboot/internal/pve/config"
	"firstboot/internal/pve/guest"
)

// A container has no UUID, and a clone copies every key but its MAC addresses and volumes. So its identity
// is a list of marks, of which one must be left. Each look records them anew, so they may all change in turn.
//
//   - The token in its label, which names its id and so means nothing in a clone. An edit of the notes can lose it.
//   - Its MAC addresses, which an edit of a NIC can lose.
//   - Without those, a likeness: all of its configuration, which need only outlast an edit
//     of the notes; or its host name, for as long as it has no token either.
//
// Another token outweighs all else, since a MAC address that is declared comes again.

const tokenPrefix, tokenLength = "token:", 16

func identity(g *guest.Guest) string {
	marks := macsOf(g)
	switch {
	case len(marks) > 0 || g.Digest == "": // what is only asked for has no likeness
	case g.Label().Token != "":
		marks = []string{configMark(g)}
	default:
		marks = []string{nameMark(g)}
	}
	if token := tokenOf(g); token != "" {
		marks = append(marks, tokenPrefix+token)
	}
	return strings.Join(marks, " ")
}

func answersTo(g *guest.Guest, recorded string) bool {
	switch token, expected := g.Label().Token, cmp.Or(tokenIn(recorded), tokenIn(g.Record.UUID)); {
	case token != "" && expected != "":
		return token == expected
	case token == tokenFrom(recorded):
		return true
	}
	marks := append(macsOf(g), configMark(g), nameMark(g))
	return slices.ContainsFunc(strings.Fields(recorded), func(mark string) bool { return slices.Contains(marks, mark) })
}

// tokenOf outlasts the label, so that the same token can be written again.
func tokenOf(g *guest.Guest) string { return cmp.Or(g.Label().Token, tokenIn(g.Record.UUID)) }

// tokenFrom gives a container that was made elsewhere its token. A state that never hears of the write still knows it by that.
func tokenFrom(identity string) string { return fingerprint.Of("token", identity)[:tokenLength] }

func tokenIn(identity string) string {
	_, token, _ := strings.Cut(identity, tokenPrefix)
	return token
}

func macOf(g *guest.Guest, nic string) string { return strings.ToLower(g.Fields(nic)["hwaddr"]) }

func macsOf(g *guest.Guest) (macs []string) {
	for _, nic := range nicsOf(g.Config) {
		if mac := macOf(g, nic); mac != "" {
			macs = append(macs, mac)
		}
	}
	return macs
}

func nameMark(g *guest.Guest) string { return "name:" + fingerprint.Of(g.Name()) }

func configMark(g *guest.Guest) string {
	var parts []string
	for _, key := range config.SortedKeys(g.Config) {
		if key != "description" {
			parts = append(parts, key, g.Config[key])
		}
	}
	return "config:" + fingerprint.Of(parts...)
}
