package binding

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"firstboot/internal/pve/config"
	"firstboot/internal/pve/pveapi"
)

// Codec translates between an attribute's text and Proxmox's, where "" is an absent setting.
type Codec struct{ Write, Parse func(string) string }

// Same is the half of a codec that changes nothing.
func Same(text string) string { return text }

// The codecs that any dialect needs.
var (
	Trimmed  = Codec{strings.TrimSpace, strings.TrimSpace}
	Caseless = Codec{strings.ToUpper, strings.ToLower}
	Lines    = Codec{func(text string) string { return strings.Join(config.Lines(text), "\n") }, Same}
	Words    = Codec{func(list string) string { return strings.Join(config.SplitList(list), " ") }, Same}
	Tags     = Codec{func(list string) string {
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(config.SplitList(list)))), ";")
	}, Same}
	// Positive is a number of which 0 and -1 both mean "not set".
	Positive = numberIf(func(number float64) bool { return number > 0 }, "")
	// Ordinal is a number of which only -1 means "not set".
	Ordinal = numberIf(func(number float64) bool { return number >= 0 }, "-1")
)

// Omitting is a codec for a setting that is left out when it has this value.
func Omitting(absent string) Codec {
	write := func(value string) string {
		if value == absent {
			return ""
		}
		return value
	}
	return Codec{write, func(setting string) string { return cmp.Or(setting, absent) }}
}

// Truth is a codec for every spelling of a boolean, of which Proxmox assumes one.
func Truth(assumed bool, whenTrue, whenFalse string) Codec {
	write := func(value string) string {
		switch isTrue, ok := parseTruth(value); {
		case !ok:
			return ""
		case isTrue:
			return whenTrue
		}
		return whenFalse
	}
	return Codec{write, func(setting string) string {
		isTrue, ok := parseTruth(setting)
		return strconv.FormatBool(isTrue || !ok && assumed)
	}}
}

func (a *Arg) switchCodec(proxmoxDefault string) Codec {
	assumed, _ := parseTruth(proxmoxDefault)
	c := Truth(assumed, "1", "0")
	if omit := Omitting(pveapi.FormatBool(assumed)).Write; a.key == "" {
		c = Truth(assumed, omit("1"), omit("0"))
	}
	if a.Type.Is(tftypes.Number) {
		return Codec{c.Write, func(setting string) string { return pveapi.FormatBool(c.Parse(setting) == "true") }}
	}
	return c
}

func parseTruth(text string) (value, ok bool) {
	if text == "ignore" { // how a disk's discard says no
		return false, true
	}
	return pveapi.ParseBool(text)
}

func numberIf(isSet func(float64) bool, unset string) Codec {
	return Codec{func(value string) string {
		if number, err := strconv.ParseFloat(value, 64); err == nil && isSet(number) {
			return value
		}
		return ""
	}, Omitting(unset).Parse}
}
