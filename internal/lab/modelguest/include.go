package modelguest

import (
	"crypto/md5"
	"fmt"
	"strings"
)

// maxIncludeDepth stands for Python's limit on recursion.
const maxIncludeDepth = 50

// storeUserData keeps the two copies that cloud-init keeps, in its order, and returns user-data's parts.
func (c *cloudInit) storeUserData() []part {
	c.system.write(instanceDir+"/user-data.txt", c.source.userData)
	parts := c.include(split(c.source.userData), 0)
	var processed strings.Builder
	processed.WriteString("Content-Type: multipart/mixed; boundary=\"===============0==\"\nMIME-Version: 1.0\n\n")
	for _, p := range parts {
		fmt.Fprintf(&processed,
			"--===============0==\nContent-Type: %s\nContent-Disposition: attachment; filename=%q\n", p.kind, p.filename)
		if p.mergeHow != "" {
			fmt.Fprintf(&processed, "Merge-Type: %s\n", p.mergeHow)
		}
		fmt.Fprintf(&processed, "\n%s\n", p.content)
	}
	c.system.write(instanceDir+"/user-data.txt.i", processed.String()+"--===============0==--\n")
	return parts
}

// include replaces each #include of the guest's own files by their parts. Any other stays, and fails.
func (c *cloudInit) include(parts []part, depth int) (all []part) {
	for _, p := range parts {
		if !strings.HasPrefix(p.kind, "text/x-include") || depth == maxIncludeDepth {
			all = append(all, p)
			continue
		}
		once := false
		for word := range strings.FieldsSeq(p.content) {
			if strings.HasPrefix(word, "#") {
				once = word == "#include-once"
				continue
			}
			cache := fmt.Sprintf("%s/data/urlcache/%x", instanceDir, md5.Sum([]byte(word)))
			name, local := strings.CutPrefix(word, "file://")
			if once && c.system.exists(cache) {
				name = cache
			}
			content, err := c.system.read(name)
			if err != nil || !local {
				all = append(all, p)
				break
			}
			if once {
				c.system.write(cache, content)
			}
			all = append(all, c.include(split(content), depth+1)...)
		}
	}
	return all
}
