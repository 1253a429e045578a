package pvelab

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// varying are the parts of a text that differ from run to run on real Proxmox too.
var varying = []struct {
	form *regexp.Regexp
	mask string
}{
	{regexp.MustCompile(`(UPID:\w+):[0-9A-F]{8}:[0-9A-F]{8}:[0-9A-F]{8}:`), "$1:ID:"},
	{regexp.MustCompile(`[0-9A-F]{8}(::?)(<signature>|[\w+/]{43}=)`), "TIME${1}SIGNATURE"},
	{regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`), "UUID"},
	{regexp.MustCompile(`\b([0-9a-f]{40}|[0-9a-f]{64})\b`), "DIGEST"},
	{regexp.MustCompile(`([0-9A-F]{2}:){31}[0-9A-F]{2}`), "FINGERPRINT"},
	{regexp.MustCompile(`BC:24:11(:[0-9A-F]{2}){3}`), "MAC"},
	{regexp.MustCompile(`bc:24:11(:[0-9a-f]{2}){3}`), "mac"},
	{regexp.MustCompile(`fe80::be24:11ff:fe[0-9a-f:]+`), "LINK-LOCAL"},
	{regexp.MustCompile(`ctime=\d+`), "ctime=TIME"},
	{regexp.MustCompile(`\d{4}-\d\d-\d\dT\S+ [0-9a-f]{12}`), "TIME THREAD"},
	{regexp.MustCompile(`\$5\$[\w./]{8}\$[\w./]{43}`), "PASSWORD-HASH"},
	{regexp.MustCompile(`^transferred .* of (.*) \(.*%\)$`), "transferred SOME of $1"},
	{regexp.MustCompile(`(<spool>|/var/tmp)/pveupload-[0-9a-f]+`), "SPOOLED"},
}

// figures are keys whose numbers are ids, times or usage. Their JSON type still counts.
var figures = regexp.MustCompile(`^(pid|pstart|starttime|endtime|ctime|uptime|cpu|mem|netin|netout|used|avail|used_fraction|` +
	`disk|[rt]x-\w+)$`)

// hardware are keys whose numbers describe the node that was recorded.
var hardware = regexp.MustCompile(`^(maxcpu|maxmem|maxdisk|total)$`)

// mask returns a JSON value without what varies, and with its lists in order.
func mask(value any) any {
	switch value := value.(type) {
	case string:
		for _, v := range varying {
			value = v.form.ReplaceAllString(value, v.mask)
		}
		return value
	case []any:
		masked := make([]any, len(value))
		for i, item := range value {
			masked[i] = mask(item)
		}
		slices.SortFunc(masked, func(a, b any) int { return slices.Compare(encodeJSON(a), encodeJSON(b)) })
		return masked
	case object:
		return maskObject(value)
	}
	return value
}

func maskObject(o object) object {
	isHardware := o["type"] == "node" || o["shared"] != nil
	mounted := o["type"] == "lxc" && o["status"] == "running" // its size is what the file system leaves
	masked := object{}
	for key, value := range o {
		_, isNumber := value.(float64)
		text, isText := value.(string)
		switch {
		case isNumber && (figures.MatchString(key) || isHardware && hardware.MatchString(key) || mounted && key == "maxdisk"):
			masked[key] = 0.0
		case isNumber && key == "total" && strings.Contains(fmt.Sprint(o["data"]), " t:"): // a log's length follows its progress lines
			masked[key] = 0.0
		case isText && key == "ctime":
			masked[key] = "TIME"
		case isText && strings.HasPrefix(text, "invalid format - format error\n"):
			masked[key] = sortedSet(strings.Split(text, "\n"))
		case isText && key == "content" && o["bytes-read"] == nil:
			masked[key] = strings.Join(sortedSet(strings.Split(text, ",")), ",")
		default:
			masked[key] = mask(value)
		}
	}
	return masked
}
