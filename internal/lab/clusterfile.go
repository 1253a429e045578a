package lab

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"firstboot/internal/lab/pvelab"
	"firstboot/internal/lab/xolab"
)

const (
	formatVersion  = 1
	maxClusterFile = 16 << 20
)

// Cluster is the content of a cluster file.
type Cluster struct {
	Version      int            `yaml:"version"` // of the file's format
	Proxmox      pvelab.Cluster `yaml:"proxmox"`
	XenOrchestra xolab.Cluster  `yaml:"xen_orchestra"`

	// Where it was read from, if it was.
	file string
	root *yaml.Node
}

// Default returns the cluster that the lab has without a file.
func Default() Cluster {
	return Cluster{Version: formatVersion, Proxmox: pvelab.Default(), XenOrchestra: xolab.Default()}
}

// ReadCluster reads a cluster file. A key that it leaves out keeps its default.
// An error starts with the file's name and the line at fault.
func ReadCluster(name string) (Cluster, error) {
	file, err := os.Open(name)
	if err != nil {
		return Cluster{}, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxClusterFile+1))
	if err != nil {
		return Cluster{}, err
	}
	if len(content) > maxClusterFile {
		return Cluster{}, fmt.Errorf("%s: a cluster file holds at most %d MiB", name, maxClusterFile>>20)
	}
	cluster, fault := parseCluster(content)
	if fault != nil {
		return Cluster{}, fault.in(name)
	}
	cluster.file = name
	return cluster, cluster.withLine(cmp.Or(cluster.Proxmox.Validate(), cluster.XenOrchestra.Validate()))
}

// mistake is what is wrong on a line of the file.
type mistake struct {
	line    int
	problem string
}

func (m *mistake) in(file string) error { return fmt.Errorf("%s:%d: %s", file, m.line, m.problem) }

func parseCluster(content []byte) (Cluster, *mistake) {
	var root, another yaml.Node
	documents := yaml.NewDecoder(bytes.NewReader(content))
	if err := documents.Decode(&root); err != nil && !errors.Is(err, io.EOF) {
		return Cluster{}, yamlMistake(err)
	}
	if err := documents.Decode(&another); err != nil && !errors.Is(err, io.EOF) {
		return Cluster{}, yamlMistake(err)
	} else if err == nil && another.Content[0].Tag != "!!null" {
		return Cluster{}, &mistake{another.Line, "a second document starts here; put everything in the first"}
	}
	version, found := locate(&root, "version")
	if !found {
		return Cluster{}, &mistake{1, fmt.Sprintf("a cluster file needs the line `version: %d`", formatVersion)}
	}
	if version.Value != strconv.Itoa(formatVersion) {
		return Cluster{}, &mistake{version.Line, fmt.Sprintf("version: this release reads only version %d", formatVersion)}
	}
	version.Tag, version.Style = "!!int", 0 // quotes around it do no harm
	if fault := checkShape(root.Content[0], reflect.TypeFor[Cluster](), nil); fault != nil {
		return Cluster{}, fault
	}
	cluster := Default()
	if err := root.Decode(&cluster); err != nil {
		return Cluster{}, yamlMistake(err)
	}
	cluster.root = &root
	return cluster, nil
}

var yamlLine = regexp.MustCompile(`line (\d+): (.*)`)

func yamlMistake(err error) *mistake {
	found := yamlLine.FindStringSubmatch(err.Error())
	if found == nil {
		return &mistake{1, strings.TrimPrefix(err.Error(), "yaml: ")}
	}
	line, _ := strconv.Atoi(found[1])
	return &mistake{line, found[2] + " (check the YAML here: plain spaces, never tabs, and quotes around unusual text)"}
}

// withLine adds the place in the file to an error about one of the cluster's keys.
func (c Cluster) withLine(err error) error {
	var path []string
	var problem string
	if field, ok := errors.AsType[*pvelab.FieldError](err); ok {
		path, problem = append([]string{"proxmox"}, field.Path...), field.Problem
	} else if field, ok := errors.AsType[*xolab.FieldError](err); ok {
		path, problem = append([]string{"xen_orchestra"}, field.Path...), field.Problem
	}
	if len(path) < 2 || c.root == nil {
		return err
	}
	if _, given := locate(c.root, path[:2]...); !given {
		problem += fmt.Sprintf(" (this is the default; set `%s` too)", path[1])
	}
	nearest, _ := locate(c.root, path...)
	return (&mistake{nearest.Line, strings.Join(path, ".") + ": " + problem}).in(c.file)
}

// locate follows keys and indexes as far as the file has them.
func locate(root *yaml.Node, path ...string) (nearest *yaml.Node, found bool) {
	if root.IsZero() {
		return root, false
	}
	nearest = root.Content[0]
	for _, step := range path {
		var next *yaml.Node
		for i, child := range nearest.Content {
			switch {
			case nearest.Kind == yaml.SequenceNode && strconv.Itoa(i) == step:
				next = child
			case nearest.Kind == yaml.MappingNode && i%2 == 0 && child.Value == step:
				next = nearest.Content[i+1]
			}
		}
		if next == nil {
			return nearest, false
		}
		nearest = next
	}
	return nearest, true
}

// checkShape finds an unknown key or a value of the wrong kind, and describes it
// in the file's terms where the YAML library would name Go's types.
func checkShape(node *yaml.Node, want reflect.Type, path []string) *mistake {
	if node.Kind == yaml.AliasNode || node.Tag == "!!null" {
		return nil
	}
	wrong := &mistake{node.Line, strings.Join(path, ".") + ": expected " + describe(want)}
	switch want.Kind() {
	case reflect.Slice:
		if node.Kind != yaml.SequenceNode {
			return wrong
		}
		for i, item := range node.Content {
			if fault := checkShape(item, want.Elem(), append(path, strconv.Itoa(i))); fault != nil {
				return fault
			}
		}
	case reflect.Struct, reflect.Map:
		if node.Kind != yaml.MappingNode {
			return wrong
		}
		return checkKeys(node, want, path)
	default:
		if node.Decode(reflect.New(want).Interface()) != nil {
			return wrong
		}
	}
	return nil
}

func checkKeys(node *yaml.Node, want reflect.Type, path []string) *mistake {
	for pair := range slices.Chunk(node.Content, 2) {
		key, here := pair[0], slices.Concat(path, []string{pair[0].Value})
		var member reflect.Type
		switch {
		case key.Tag == "!!merge":
			continue
		case want.Kind() == reflect.Map:
			member = want.Elem()
		default:
			known := keysOf(want)
			member = known[key.Value]
			if member == nil {
				return &mistake{key.Line, fmt.Sprintf("%s: unknown key; the keys here are %s",
					strings.Join(here, "."), strings.Join(slices.Sorted(maps.Keys(known)), ", "))}
			}
		}
		if fault := checkShape(pair[1], member, here); fault != nil {
			return fault
		}
	}
	return nil
}

// keysOf returns the YAML keys of a struct, with the type of each.
func keysOf(structure reflect.Type) map[string]reflect.Type {
	keys := map[string]reflect.Type{}
	for field := range structure.Fields() {
		switch name, options, _ := strings.Cut(field.Tag.Get("yaml"), ","); {
		case options == "inline":
			maps.Copy(keys, keysOf(field.Type))
		case name != "" && name != "-":
			keys[name] = field.Type
		}
	}
	return keys
}

func describe(t reflect.Type) string {
	if t == reflect.TypeFor[time.Duration]() {
		return "a duration with its unit, such as 0s, 500ms or 2m"
	}
	switch t.Kind() {
	case reflect.Slice:
		return "a list"
	case reflect.Struct, reflect.Map:
		return "keys with values"
	case reflect.String:
		return "text"
	case reflect.Bool:
		return "true or false"
	default:
		return "a number, without quotes"
	}
}
