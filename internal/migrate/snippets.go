package migrate

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
)

// Proxmox's API cannot write a snippet, so ours never reaches a node: its text
// goes to the VM in `document`, where bpg's `id` went. That is safe only for a
// snippet of which every use is known. Any other stays with bpg.

const (
	bpgFile      = "proxmox_virtual_environment_file"
	bpgVM        = "proxmox_virtual_environment_vm"
	bpgContainer = "proxmox_virtual_environment_container"
)

var seedArguments = []string{"user_data_file_id", "vendor_data_file_id", "network_data_file_id", "meta_data_file_id"}

// A storedFile is a file resource of bpg's dialect.
type storedFile struct {
	use
	readings []*reading
	lost     bool // as a whole
}

// A bpgGuest stands for a VM or a container, and for each part of one, that is sensitive with us and not with bpg.
type bpgGuest struct{ use }

// A reading is a place that reads the id, the name or the document of files, and what becomes of that.
type reading struct {
	place
	attribute string
	files     []*storedFile

	seeds, hooks, images bool // the kinds of argument that it reaches
	replaces, triggers   bool // it is in replace_triggered_by, or reaches a trigger whose value is in state
	needsID              bool // it also reaches a place that a document does not suit
	lost                 bool
}

// readsFile returns what the first of some steps gives, of a value that may be a file.
func (s scope) readsFile(v value, steps hcl.Traversal) any {
	attribute := nameOf(steps[0])
	if nameOf(steps[len(steps)-1]) == "file_name" {
		attribute, steps = "file_name", steps[:1]
	}
	if !slices.Contains([]string{"id", "document", "file_name"}, attribute) {
		return other{}
	}
	where := steps[0].SourceRange()
	at := place{s.file, where.Start.Byte + max(strings.LastIndex(s.file.slice(where), attribute), 0)}
	r := cmp.Or(s.readings[at], &reading{place: at, attribute: attribute})
	s.readings[at] = r
	for h := range v {
		f, isFile := h.thing.(*storedFile)
		if !isFile || h.path != "" {
			r.needsID = true // it may also read something that has no `document`
		} else if !slices.Contains(r.files, f) {
			r.files, f.readings = append(r.files, f), append(f.readings, r)
		}
	}
	// The name inside `source_raw` is a few steps further.
	r.lost = r.lost || nameOf(steps[0]) != attribute
	return r
}

// consume takes note of where in a block the readings of files end up.
func (s scope) consume(b block, body value) {
	typ := ""
	if b.Type == "resource" {
		typ = b.Labels[0]
	}
	isGuest := typ == bpgVM || typ == bpgContainer
	if typ == bpgVM {
		s.describe(b, body)
	}
	for h := range body {
		argument := h.lastStep()
		r, isReading := h.thing.(*reading)
		switch {
		case slices.Contains(h.steps(), "replace_triggered_by"):
			if isReading {
				r.replaces = true
			}
		case typ == bpgVM && slices.Contains(seedArguments, argument):
			s.seed(b, argument, h.thing)
		case !isReading:
			s.lose(just(h.thing))
		case argument == "hook_script_file_id" || argument == "hookscript":
			r.hooks = true
		case isGuest && slices.Contains([]string{"file_id", "import_from", "template_file_id"}, argument):
			r.images = true
		case strings.HasPrefix(h.path, "triggers"):
			r.needsID, r.triggers = true, true
		default:
			r.lost = true
		}
	}
}

func (s scope) seed(b block, argument string, thing any) {
	vm := address{s.mod, b.address()}
	if s.seeds[vm] == nil {
		s.seeds[vm] = map[string]value{}
	}
	s.seeds[vm][argument] = union(s.seeds[vm][argument], just(thing))
	if r, ok := thing.(*reading); ok {
		r.seeds = true
	}
}

// watchFiles makes the tracer follow the files and guests among some resources, and returns the files.
func (t *tracer) watchFiles(resources []use) (files []*storedFile) {
	for _, u := range resources {
		switch {
		case u.Type != "resource" || u.isOverride():
		case u.Labels[0] == bpgFile:
			f := &storedFile{use: u}
			files = append(files, f)
			t.assign(u.mod, u.address(), u.instances(just(f)))
		case u.Labels[0] == bpgVM || u.Labels[0] == bpgContainer:
			guest := just(&bpgGuest{u})
			t.assign(u.mod, u.address(), u.instances(guest))
			if u.Labels[0] == bpgVM {
				for _, argument := range seedArguments {
					t.assign(u.mod, u.address(), u.instances(guest.under(argument).under(inList).under("initialization")))
				}
			}
		}
	}
	return files
}

// name returns the file's name on the node, with a star for each part that is computed.
func (f *storedFile) name() string {
	for _, source := range slices.Concat(f.nested("source_raw"), f.nested("source_file")) {
		if a := cmp.Or(source.attribute("file_name"), source.attribute("path")); a != nil {
			return path.Base(pattern(a.Expr))
		}
	}
	return "*"
}

// contentType returns what bpg takes the file for, or "" if that is computed.
func (f *storedFile) contentType() string {
	if f.attribute("content_type") != nil {
		return f.literal("content_type")
	}
	return map[string]string{
		".yaml": "snippets", ".yml": "snippets", ".iso": "iso", ".img": "iso", ".gz": "vztmpl", ".xz": "vztmpl",
		".qcow2": "import", ".raw": "import", ".vmdk": "import",
	}[path.Ext(f.name())]
}

func (f *storedFile) isRead(as func(*reading) bool) bool { return slices.ContainsFunc(f.readings, as) }

func (f *storedFile) isImage() bool {
	if typ := f.contentType(); typ != "" {
		return slices.Contains([]string{"iso", "import", "vztmpl"}, typ)
	}
	return f.isRead(func(r *reading) bool { return r.images }) && !f.isRead(func(r *reading) bool { return r.seeds || r.hooks })
}

// whyItStays returns the reason that a file itself gives to stay with bpg, if any.
func (t *tracer) whyItStays(f *storedFile) string {
	isSpelled := func(text string) bool { return strings.Contains(text, "snippets/"+f.name()) }
	switch {
	case f.isImage():
		return ""
	case f.contentType() != "" && f.contentType() != "snippets":
		return "Proxmox's API takes no file of that content type"
	case f.isRead(func(r *reading) bool { return r.hooks }):
		return "a hook script must be a file on the node"
	case slices.ContainsFunc(slices.Collect(maps.Keys(t.spelled)), isSpelled):
		return "its name on the node is spelled out elsewhere"
	case f.lost || f.isRead(func(r *reading) bool { return r.lost || r.images || r.seeds && r.attribute == "file_name" }):
		return "its id or its name goes where it cannot be followed"
	case !f.isRead(func(r *reading) bool { return r.seeds }):
		return "no VM here takes its id, so something else may need it on the node"
	case f.isRead(func(r *reading) bool { return r.seeds && r.needsID && r.attribute == "id" }):
		return "one `.id` serves both a VM and something that cannot take a document. Give the VM a reference of its own"
	}
	return ""
}

// settleSnippets decides which files stay with bpg, and hands the others' documents to their VMs.
func (t *tracer) settleSnippets(files []*storedFile) {
	reasons := map[*storedFile]string{}
	for _, f := range files {
		reasons[f] = cmp.Or(t.staying[f.key()], t.whyItStays(f))
	}
	t.holdForWindows(reasons)
	heirs := t.findHeirs(reasons)
	for t.holdCompanions(reasons) {
	}
	for _, f := range files {
		if reasons[f] != "" && f.source != proxmox.source() {
			t.staying[f.key()] = reasons[f]
		}
	}
	isDocument := func(r *reading) bool {
		watchesSnippet := r.replaces && !slices.ContainsFunc(r.files, (*storedFile).isImage)
		stays := slices.ContainsFunc(r.files, func(f *storedFile) bool { return reasons[f] != "" })
		return (r.seeds || watchesSnippet) && r.attribute == "id" && !stays
	}
	for _, f := range files {
		switches := reasons[f] == "" && !f.isImage() && f.source != proxmox.source()
		for _, r := range f.readings {
			if isDocument(r) {
				r.file.edit(r.offset, r.offset+len("id"), "document")
			} else if switches && r.triggers && r.attribute == "id" {
				// Another value in its place would fire the trigger at the switch.
				t.note(r.file, r.offset, "this id reaches a trigger, which an edit of %s will no longer fire: a snippet keeps its id. "+
					"Add the snippet's `document` to `replace_triggered_by` in that resource's `lifecycle`.", f.address())
			}
		}
	}
	for _, h := range heirs {
		if slices.ContainsFunc(t.seedReadings(h.template.key()), isDocument) {
			t.bequeath(h)
		}
	}
	for _, mod := range t.modules {
		for _, output := range mod.blocksOf("output") {
			t.hideSecrets(mod, output, isDocument)
		}
	}
}

func (t *tracer) seedReadings(vm address) []*reading {
	return things[*reading](union(slices.Collect(maps.Values(t.seeds[vm]))...))
}

// holdSeeds holds back the snippets of a VM.
func (t *tracer) holdSeeds(vm address, reasons map[*storedFile]string, reason string) {
	for _, r := range t.seedReadings(vm) {
		for _, f := range r.files {
			reasons[f] = cmp.Or(reasons[f], reason)
		}
	}
}

// holdCompanions holds back the snippets that share a VM with one on the node,
// since one seed cannot have both. It reports whether there were any.
func (t *tracer) holdCompanions(reasons map[*storedFile]string) (more bool) {
	for vm, arguments := range t.seeds {
		var files []*storedFile
		needsNode := t.staying[vm] != ""
		for _, v := range arguments {
			readings := things[*reading](v)
			needsNode = needsNode || readings == nil && things[other](v) != nil
			for _, r := range readings {
				files = append(files, r.files...)
			}
		}
		needsNode = needsNode || slices.ContainsFunc(files, func(f *storedFile) bool { return reasons[f] != "" })
		for _, f := range files {
			if needsNode && reasons[f] == "" {
				reasons[f], more = "a VM that takes it also needs a snippet on the node", true
			}
		}
	}
	return more
}

// hideSecrets marks an output that now contains something sensitive, which Terraform would refuse to show.
func (t *tracer) hideSecrets(mod *module, output block, isDocument func(*reading) bool) {
	switches := func(u use) bool { return !t.stays(u) && u.source != proxmox.source() }
	secrets := t.shown[output].where(func(h held) bool {
		switch thing := h.thing.(type) {
		case *storedFile:
			return switches(thing.use)
		case *bpgGuest:
			return switches(thing.use)
		case secret:
			return isDocument(thing.of)
		}
		return false
	})
	if len(secrets) == 0 {
		return
	}
	// The callers of a module may be elsewhere, and they can read the rest of an output only if it is not marked.
	if len(mod.blocksOf("provider")) == 0 {
		t.note(output.file, output.start(), "part of output %q is now sensitive. If this is a root module, add `sensitive = true`.",
			output.Labels[0])
		return
	}
	if a := output.attribute("sensitive"); a != nil {
		output.file.replace(a.Expr.Range(), "true")
	} else {
		output.add("sensitive", "true", "true")
	}
	t.note(output.file, output.start(), "output %q becomes sensitive, because part of its value now is.", output.Labels[0])
}
