package userdata

import (
	"encoding/base64"
	"regexp"
	"strings"

	"firstboot/internal/cloudinit/seed"
)

// Contents is what the documents of a seed hold, as a guest comes to see it.
type Contents struct {
	// Texts has each document, each decoded part and each scalar. One that is
	// declared as base64 is there decoded too, and may then be gzip.
	Texts []string
	// Scripts are the shell scripts: parts, files, runcmd and bootcmd.
	Scripts []string
	// Names are those of keys, packages, users, groups and hosts.
	Names []string
	// Paths are those of write_files.
	Paths []string

	budget *budget // of the document that is being added
}

// ContentsOf takes the documents apart, as far as they are sound. It reports
// false if one cannot be unpacked or is over budget, so that it may hold anything.
func ContentsOf(d seed.Documents) (Contents, bool) {
	var c Contents
	for _, kind := range Kinds {
		text, fault := unwrap(*kind.In(&d))
		if fault == nil {
			text, fault = gunzip(text, MaxSize)
		}
		if fault != nil {
			return Contents{}, false
		}
		c.Texts = append(c.Texts, text)
		c.budget = new(budget)
		parts, _ := c.budget.cut(text)
		for _, p := range parts {
			if kind == MetaData || kind == NetworkConfig {
				p.mediaType = typeCloudConfig
			}
			p.parse(c.budget)
			if !c.budget.exhausted() {
				c.addPart(p)
			}
		}
		if c.budget.exhausted() {
			return Contents{}, false
		}
	}
	return c, true
}

var shellHeader = regexp.MustCompile(`^\s*#![ \t]*\S*/(env +)?(ba|da|a|k|z)?sh\b`)

func (c *Contents) addPart(p part) {
	c.Texts = append(c.Texts, p.content)
	if p.root != nil {
		c.addValue(p.root)
	}
	switch mediaType, text := p.rendered(); mediaType {
	case typeArchive:
		for _, entry := range p.entries {
			if entry.mediaType != typeArchive {
				c.addPart(entry.part)
			}
		}
	case typeCloudConfig, typeJSONPatch:
		if p.root != nil {
			c.addSettings(p.root)
		}
	case typeBoothook:
		_, script, _ := strings.Cut(text, "#cloud-boothook")
		c.addIfScript(script)
	default:
		c.addIfScript(text)
	}
}

func (c *Contents) addIfScript(text string) {
	if shellHeader.MatchString(text) {
		c.Scripts = append(c.Scripts, text)
	}
}

func (c *Contents) addValue(v *value) {
	if v.text != "" {
		c.Texts = append(c.Texts, v.text)
	}
	if v.binary {
		c.addBase64(v.text)
	}
	for _, item := range v.items {
		c.addValue(item)
	}
	for _, p := range v.pairs {
		// A comma in unquoted text between braces makes a key of the rest.
		if p.value.typ != nullType {
			c.addName(p.key)
		}
		c.addValue(p.key)
		c.addValue(p.value)
	}
}

func (c *Contents) addBase64(text string) {
	decoded, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.Join(strings.Fields(text), ""), "="))
	c.Texts = append(c.Texts, string(decoded))
	c.addIfScript(string(decoded))
}

func (c *Contents) addSettings(config *value) {
	for _, key := range []string{"bootcmd", "runcmd"} {
		var script strings.Builder
		for _, entry := range config.getOrEmpty(key).items {
			script.WriteString(shellify(entry))
		}
		c.Scripts = append(c.Scripts, script.String())
	}
	for _, file := range config.getOrEmpty("write_files").items {
		c.Paths = append(c.Paths, file.get("path").textOr(""))
		c.addSeparated(file.get("owner").textOr(""), ":")
		if content := file.get("content").textOr(""); strings.Contains(file.get("encoding").textOr(""), "64") {
			c.addBase64(content)
		} else {
			c.addIfScript(content)
		}
	}
	for _, key := range []string{"packages", "groups", "hostname", "fqdn", hostnameKey, instanceIDKey} {
		c.addNames(config.getOrEmpty(key))
	}
	for _, user := range append([]*value{config.getOrEmpty("user"), config.getOrEmpty("users")}, config.getOrEmpty("users").items...) {
		c.addName(user)
		for _, key := range []string{"name", "groups", "primary_group"} {
			c.addNames(user.getOrEmpty(key))
		}
	}
}

func (c *Contents) addNames(v *value) {
	c.addName(v)
	for _, item := range v.items {
		c.addNames(item)
	}
	for _, p := range v.pairs {
		c.addNames(p.value)
	}
}

// addName takes a name, or several with commas between.
func (c *Contents) addName(v *value) { c.addSeparated(v.textOr(""), ",") }

func (c *Contents) addSeparated(names, separator string) {
	if !c.budget.spend(nodeCost * int64(strings.Count(names, separator))) {
		return
	}
	for name := range strings.SplitSeq(names, separator) {
		if name := strings.TrimSpace(name); name != "" {
			c.Names = append(c.Names, name)
		}
	}
}

// shellify returns the lines that cloud-init writes for an entry of runcmd or bootcmd.
func shellify(entry *value) string {
	switch entry.typ {
	case nullType:
		return ""
	case listType:
		words := make([]string, len(entry.items))
		for i, item := range entry.items {
			words[i] = "'" + strings.ReplaceAll(item.text, "'", `'\''`) + "'"
		}
		return strings.Join(words, " ") + "\n"
	}
	return entry.text + "\n"
}
