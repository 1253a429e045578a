// Package bpg serves the guest and file resources of bpg's provider, with an API token alone.
//
// Proxmox's API can neither write nor read a snippet. So a file resource stores none on the node:
// its attribute document carries the text to the VM, which puts it in its own seed.
package bpg

import (
	"encoding/base64"
	"errors"
	"regexp"
	"strings"
)

// Document is a snippet, as the attribute document of a file carries it to a VM's *_data_file_id.
//
// Both ends are sensitive in the schema. A computed value does not inherit the marks of the text that
// it was made from, so a plan would print it. And a value that turns sensitive plans an update, which
// fires replace_triggered_by, unless the schema has already made it so.
type Document struct {
	// ID is the id under which the text was first stored, STORAGE:snippets/NAME.
	ID string
	// Text is the file's content, byte for byte.
	Text string
	// IsOnNode says that bpg's provider stored the same text under ID, where a VM's cicustom may name it.
	IsOnNode bool
	// WasOnNode says that it did, and that no VM can count on that copy any more.
	WasOnNode bool
}

// The plus sign, ahead of any colon, makes bpg's own VM refuse the value at validate: a configuration
// that is half switched fails, and replaces nothing.
var (
	anyDocument = regexp.MustCompile(`^fb\d+\+`)
	documentV1  = regexp.MustCompile(`^fb1\+(.+)\+(node|lost|state)\+([\w-]*)$`)
)

// IsDocument tells a document, of any version, from the plain id of a file on a node.
func IsDocument(value string) bool { return anyDocument.MatchString(value) }

// Name is the file's name.
func (d Document) Name() string {
	_, name, _ := strings.Cut(d.ID, "/")
	return name
}

// isTextOf reports the text that bpg's provider stored under an id.
func (d Document) isTextOf(id string) bool { return (d.IsOnNode || d.WasOnNode) && d.ID == id }

// lost is the document once its copy on the node is gone, or out of reach.
func (d Document) lost() Document {
	return Document{ID: d.ID, Text: d.Text, WasOnNode: true}
}

// Encode returns the attribute's value.
func (d Document) Encode() string {
	place := "state"
	if d.IsOnNode {
		place = "node"
	} else if d.WasOnNode {
		place = "lost"
	}
	return "fb1+" + d.ID + "+" + place + "+" + base64.RawURLEncoding.EncodeToString([]byte(d.Text))
}

// ParseDocument reads a value for which IsDocument holds. Its errors quote none of the value.
func ParseDocument(value string) (Document, error) {
	if IsDocument(value) && !strings.HasPrefix(value, "fb1+") {
		return Document{}, errors.New("a newer release wrote this document: upgrade the provider")
	}
	if match := documentV1.FindStringSubmatch(value); match != nil {
		if text, err := base64.RawURLEncoding.DecodeString(match[3]); err == nil {
			return Document{ID: match[1], Text: string(text), IsOnNode: match[2] == "node", WasOnNode: match[2] == "lost"}, nil
		}
	}
	return Document{}, errors.New("this is not a whole document: pass a file's attribute document as it is")
}
