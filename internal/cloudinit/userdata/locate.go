package userdata

import (
	"cmp"
	"fmt"
	"mime"
	"regexp"
	"slices"
	"strings"

	"firstboot/internal/cloudinit/seed"
)

// Locate says where in the documents a line of one of the guest's scripts was
// written, or returns "" if it cannot be sure. The script is runcmd, bootcmd or
// a part of user-data, under the name that the reporter gives it. The documents
// may be the user's or composed ones: parts are numbered as the user wrote
// them, and lines are counted within the part, as in a Finding.
func Locate(d seed.Documents, script string, line int) string {
	user, vendor := outlineOf(UserData, d.UserData), outlineOf(VendorData, d.VendorData)
	if user.opaque || line < 1 {
		return ""
	}
	scripts := slices.DeleteFunc(slices.Clone(user.pieces), func(p piece) bool { return p.mediaType != typeScript })
	named := slices.DeleteFunc(slices.Clone(scripts), func(p piece) bool { return p.file(0) != script })
	if script != "runcmd" && script != "bootcmd" {
		// Where a drive has no vendor-data, the reporter goes before the user's parts, and perhaps the hook too.
		mayShift := !user.composed && !vendor.composed
		takesTheName := func(p piece) bool { return p.name == "" && (p.file(1) == script || p.file(2) == script) }
		if len(named) != 1 || mayShift && slices.ContainsFunc(scripts, takesTheName) {
			return ""
		}
		return named[0].locateLine(line)
	}
	owner, list, sure := user.find(script)
	if sure && list == nil {
		owner, list, sure = vendor.find(script)
	}
	if !sure || list == nil || len(named) > 0 {
		return ""
	}
	return owner.locateEntry(script, list, line)
}

// An outline is the parts of a document that the user wrote.
type outline struct {
	pieces   []piece
	composed bool // it has parts of ours too
	opaque   bool // it has parts that are not followed here
}

// A piece is a part with its Jinja masked, and the type that it has once rendered.
type piece struct {
	part
	where    string // the document, and which part of it
	number   int    // as cloud-init counts parts
	name     string // its file name, if it has one
	written  string // with its Jinja, if it is a template
	branches bool
}

func outlineOf(kind Kind, document []byte) outline {
	text, fault := unwrap(document)
	var b budget
	parts, splitFault := b.split(text)
	o := outline{opaque: fault != nil || splitFault != nil}
	for i, p := range parts {
		next := piece{part: p, where: kind.String(), number: i + 1, name: fileNameOf(p)}
		if next.name == "firstboot-hook" || next.name == "firstboot-reporter" || next.name == "firstboot-settings" {
			o.composed = true
			continue
		}
		if typeByHeader(p.content, "") == typeJinja {
			// It may be declared as another type.
			if p.template == nil {
				next.mediaType, next.parsed = typeJinja, parsed{}
				next.parse(&b)
				if b.exhausted() {
					return outline{opaque: true}
				}
			}
			t, broken := next.template, next.broken
			next.written, next.content, next.branches = p.content, t.masked.String(), t.branches
			next.mediaType = typeByHeader(next.content, typeUnknown)
			o.opaque = o.opaque || broken != nil || next.mediaType == typeUnknown
		}
		o.opaque = o.opaque || slices.Contains([]string{typeArchive, typeInclude, typeIncludeOnce, typeJSONPatch}, next.mediaType)
		o.pieces = append(o.pieces, next)
	}
	if len(o.pieces) > 1 {
		for i := range o.pieces {
			o.pieces[i].where += fmt.Sprintf(", part %d", i+1)
		}
	}
	return o
}

func fileNameOf(p part) string {
	_, disposition, _ := mime.ParseMediaType(lookup(p.fields, "Content-Disposition"))
	_, contentType, _ := mime.ParseMediaType(lookup(p.fields, "Content-Type"))
	lenient := filenameParam.FindStringSubmatch(lookup(p.fields, "Content-Disposition"))
	if disposition == nil && lenient != nil {
		return lenient[1]
	}
	return cmp.Or(disposition["filename"], contentType["name"])
}

var (
	droppedByCloudInit = regexp.MustCompile(`[^\w./()-]`)
	replacedInReports  = regexp.MustCompile(`[/()]`)
)

const maxReportedName = 40

// file returns the script's name in a report, given how many parts are put before the document's.
func (p piece) file(shift int) string {
	if p.name == "" {
		return fmt.Sprintf("part-%03d", p.number+shift)
	}
	name := replacedInReports.ReplaceAllString(droppedByCloudInit.ReplaceAllString(p.name, ""), "_")
	return name[:min(len(name), maxReportedName)]
}

// find returns the value that a key ends up with, and the piece that has it.
func (o outline) find(key string) (owner piece, list *value, sure bool) {
	sure = true
	for _, p := range o.pieces {
		if p.mediaType != typeCloudConfig || !strings.Contains(p.content, key) {
			continue
		}
		root := p.root
		if p.branches || root == nil && p.written != "" {
			return piece{}, nil, false
		}
		if v := root.get(key); v != nil {
			merges := root.get("merge_how") != nil || root.get("merge_type") != nil ||
				lookup(p.fields, "Merge-Type")+lookup(p.fields, "X-Merge-Type") != ""
			owner, list, sure = p, v, list == nil || !merges
		}
	}
	return owner, list, sure && !o.opaque
}

func (p piece) locateLine(line int) string {
	if p.written != "" {
		line++ // the header is not rendered
	}
	if line > strings.Count(strings.TrimSuffix(p.content, "\n"), "\n")+1 || !p.keepsLines(1, line) {
		return ""
	}
	return fmt.Sprintf("line %d of %s", line, p.where)
}

func (p piece) locateEntry(key string, list *value, line int) string {
	line -= 2 // from 0, and after `#!/bin/sh`
	from := list.line
	for i, entry := range list.items {
		if line < 0 || !slices.Contains([]valueType{textType, templatedType, listType, nullType}, entry.typ) || entry.binary {
			break
		}
		from = min(from, entry.line) // an alias leads back
		lines := slices.Collect(strings.Lines(shellify(entry)))
		if line >= len(lines) {
			line -= len(lines)
			continue
		}
		if at := p.lineAfter(entry, lines[:line]); p.keepsLines(from, max(at, list.line)) {
			return fmt.Sprintf("%s entry %d (%s, line %d)", key, i+1, p.where, at)
		}
		break
	}
	return ""
}

var blockIndicator = regexp.MustCompile(`^([&!]\S*\s+)*[|>]`)

// lineAfter returns the line at which a block scalar goes on after some of its
// lines, and for any other entry the line at which it starts.
func (p piece) lineAfter(entry *value, before []string) int {
	lines := strings.Split(p.content, "\n")
	if entry.line > len(lines) {
		return entry.line
	}
	if first := []rune(lines[entry.line-1]); !blockIndicator.MatchString(string(first[min(entry.column-1, len(first)):])) {
		return entry.line
	}
	// Indenting and folding change only white space.
	ink := func(text string) int { return len(strings.Join(strings.Fields(text), "")) }
	left := ink(strings.Join(before, ""))
	for i, text := range lines[entry.line:] {
		left -= ink(text)
		if left < 0 {
			return entry.line + 1 + i
		}
	}
	return entry.line
}

// oneLineExpression matches the variables of instance data that hold a single word.
var oneLineExpression = regexp.MustCompile(`\{\{\s*(v1\.|ds\.meta_data\.)?(local_hostname|instance_id|distro|distro_release|` +
	`distro_version|machine|kernel_release|cloud_name|platform|region|availability_zone)\s*\}\}`)

// keepsLines reports whether rendering leaves the start of line `to` as far from line `from` as it is written.
func (p piece) keepsLines(from, to int) bool {
	lines := strings.Split(p.written, "\n")
	for i := from; i <= min(to, len(lines)); i++ {
		for _, opening := range jinjaOpening.FindAllString(oneLineExpression.ReplaceAllString(lines[i-1], ""), -1) {
			if i < to || opening != "{{" || strings.Contains(lines[i-1], "{{-") {
				return false
			}
		}
	}
	return true
}
