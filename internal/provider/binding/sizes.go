package binding

import (
	"cmp"
	"errors"
	"regexp"
	"strings"

	"firstboot/internal/pve/pveapi"
)

var sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?(?:([KMGT])(?:I?B)?)?$`)

// ParseSize reads a size in which a bare number is GiB. An empty size is 0.
func ParseSize(size string) (int64, error) {
	if size == "" {
		return 0, nil
	}
	match := sizePattern.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(size)))
	if match == nil {
		return 0, errors.New("write a number of GiB, or a number with K, M, G or T, such as \"20G\"")
	}
	return pveapi.ParseSize(match[1] + cmp.Or(match[2], "G"))
}

// WriteSize gives such a size in Proxmox's form.
func WriteSize(size string) string {
	if bytes, err := ParseSize(size); err == nil && bytes != 0 {
		return pveapi.FormatSize(bytes)
	}
	return ""
}

// AsSize makes the arg such a size.
func (a *Arg) AsSize() *Arg {
	return a.WrittenAs(Codec{WriteSize, Same}).Check(func(size string) error { _, err := ParseSize(size); return err })
}
