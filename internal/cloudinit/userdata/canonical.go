package userdata

import (
	"strings"
	"unicode/utf8"

	"firstboot/internal/cloudinit/seed"
)

// Canonical returns a document in the form by which edits are told, so that a checkout on Windows is none.
// A script keeps its line ends, which matter to the shell, and so does MIME, which may hold one.
func Canonical(document string) string {
	document = strings.TrimPrefix(document, byteOrderMark)
	body := document
	if typeByHeader(body, "") == typeJinja {
		_, body, _ = strings.Cut(strings.TrimSpace(body), "\n")
	}
	// meta-data and network-config have no header.
	kind := typeByHeader(body, typeCloudConfig)
	if kind != typeCloudConfig && kind != typeArchive || isMIME(document) || !utf8.ValidString(body) {
		return document
	}
	return strings.ReplaceAll(document, "\r\n", "\n")
}

// CanonicalDocuments is Canonical for each.
func CanonicalDocuments(d seed.Documents) seed.Documents {
	for _, kind := range Kinds {
		*kind.In(&d) = bytesOf(Canonical(string(*kind.In(&d))))
	}
	return d
}
