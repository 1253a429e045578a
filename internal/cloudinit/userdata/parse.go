package userdata

import "strings"

// parsed is what a part's content comes to. Each part is parsed once, as its
// document is split, so that all who read it share one budget.
type parsed struct {
	template *template // of a Jinja part
	broken   *Finding  // why that template cannot be rendered
	root     *value    // of a part that is YAML, or a template of it
	faults   findings  // of that YAML, or of an archive's list
	entries  []archiveEntry
}

// An archiveEntry is a part inside a #cloud-config-archive.
type archiveEntry struct {
	part
	at position
}

// rendered returns the type and the text of a part, with any Jinja masked.
func (p *part) rendered() (mediaType, text string) {
	if p.template == nil {
		return p.mediaType, p.content
	}
	text = p.template.masked.String()
	return typeByHeader(text, typeUnknown), text
}

func (p *part) parse(b *budget) {
	if !b.spend(partCost) {
		return
	}
	switch p.mediaType {
	case typeJinja:
		tags := strings.Count(p.content, "{{") + strings.Count(p.content, "{%") + strings.Count(p.content, "{#")
		if !b.spend(nodeCost * int64(tags)) {
			return
		}
		p.template, p.broken = maskTemplate(p.content)
		if mediaType, text := p.rendered(); b.spend(int64(len(text))) && mediaType == typeCloudConfig {
			p.root, p.faults = b.parseYAML(text)
		}
	case typeCloudConfig, typeJSONPatch:
		p.root, p.faults = b.parseYAML(p.content)
	case typeArchive:
		p.parseArchive(b)
	}
}

func (p *part) parseArchive(b *budget) {
	const fix = "Write a list of entries that each have `type` and `content`"
	p.root, p.faults = b.parseYAML(p.content)
	if p.root == nil {
		return
	}
	if p.root.typ != listType {
		p.faults = findings{*p.root.errorf(fix, "the archive is %s, not a list, so cloud-init ignores it", p.root.typ)}
		return
	}
	for _, item := range p.root.items {
		content := item
		if item.typ == mappingType {
			content = item.get("content")
		}
		switch {
		case b.exhausted():
			return
		case content == nil || content.typ != textType:
			b.spend(partCost)
			p.faults.add(item.warningf(fix, "this entry has no text as its content"))
		case !content.binary:
			entry := part{mediaType: item.get("type").textOr(typeByHeader(content.text, typeCloudConfig)), content: content.text}
			if b.spend(partCost+textCost(entry.content)) && entry.mediaType != typeArchive {
				entry.parse(b)
			}
			p.entries = append(p.entries, archiveEntry{entry, content.position})
		}
	}
}

// configs returns the settings that a part has: its own, or those of its entries.
func (p *part) configs() (configs []*value) {
	if mediaType, _ := p.rendered(); mediaType == typeCloudConfig && p.root != nil && p.broken == nil {
		return []*value{p.root}
	}
	for _, entry := range p.entries {
		configs = append(configs, entry.configs()...)
	}
	return configs
}
