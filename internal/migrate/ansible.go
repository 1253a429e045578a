package migrate

import (
	"errors"
	"io"
	"iter"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

const ansibleModule = "firstboot.vm.proxmox_kvm"

var (
	oldModule     = regexp.MustCompile(`^((community\.(general(\.cloud\.misc)?|proxmox)|ansible\.(legacy|builtin))\.)?proxmox_kvm$`)
	defaultsGroup = regexp.MustCompile(`^group/(community\.(general|proxmox)\.)?proxmox$`)
)

// switchPlaybook renames the module in a playbook or a file of tasks. Only the
// structure says where the name is a module's, and not a variable's or a tag.
func (m *migration) switchPlaybook(path string) error {
	f, err := m.read(path)
	if errors.Is(err, errTooLarge) {
		return nil // data, not a playbook
	}
	if err != nil || !strings.Contains(f.text, "proxmox") {
		return err
	}
	loader, err := yaml.NewLoader(strings.NewReader(f.text))
	for err == nil {
		var document yaml.Node
		err = loader.Load(&document)
		if err == nil {
			m.switchTasks(f, document.Content[0])
		}
	}
	if !errors.Is(err, io.EOF) && strings.Contains(f.text, "proxmox_kvm") {
		offset := 0
		if failure, ok := errors.AsType[*yaml.LoadError](err); ok {
			offset = f.offsetOf(failure.Mark.Line, 1)
		}
		m.obstruct(f, offset, "this file mentions proxmox_kvm, but is not valid YAML. Mend it, and run this again.")
	}
	return nil
}

// switchTasks takes a list of plays, blocks or tasks.
func (m *migration) switchTasks(f *file, list *yaml.Node) {
	if list.Kind != yaml.SequenceNode {
		return
	}
	for _, task := range list.Content {
		for key, value := range pairs(task) {
			switch key.Value {
			case "tasks", "pre_tasks", "post_tasks", "handlers", "block", "rescue", "always":
				m.switchTasks(f, value)
			case "action", "local_action":
				renameModule(f, value)
				for name, module := range pairs(value) {
					if name.Value == "module" {
						renameModule(f, module)
					}
				}
			case "module_defaults":
				m.switchDefaults(f, value)
			default:
				renameModule(f, key)
			}
		}
	}
}

func (m *migration) switchDefaults(f *file, defaults *yaml.Node) {
	if defaults.Kind == yaml.SequenceNode {
		for _, item := range defaults.Content {
			m.switchDefaults(f, item)
		}
	}
	covered := false
	var group *yaml.Node
	for key := range pairs(defaults) {
		covered = renameModule(f, key) || key.Value == ansibleModule || covered
		if defaultsGroup.MatchString(key.Value) {
			group = key
		}
	}
	if group != nil && !covered {
		m.note(f, f.offsetOf(group.Line, 1), "the defaults of %s do not reach %s. Repeat them under that name.", group.Value, ansibleModule)
	}
}

// renameModule renames a scalar's first word, if that is the old module's name.
func renameModule(f *file, n *yaml.Node) bool {
	words := strings.Fields(n.Value)
	if n.Kind != yaml.ScalarNode || len(words) == 0 || !oldModule.MatchString(words[0]) {
		return false
	}
	from := f.offsetOf(n.Line, n.Column)
	skip := strings.Index(f.text[from:], words[0]) // past a quote or a block's header
	if skip < 0 {
		return false
	}
	f.edit(from+skip, from+skip+len(words[0]), ansibleModule)
	return true
}

func pairs(n *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
			if !yield(n.Content[i], n.Content[i+1]) {
				return
			}
		}
	}
}
