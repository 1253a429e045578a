package ansible

import (
	"errors"
	"fmt"
	"maps"

	"go.yaml.in/yaml/v4"

	"firstboot/collection"
)

// option is an argument as the module's documentation declares it.
type option struct {
	Type       string
	Default    any
	Choices    []string
	Required   bool
	Secret     bool `yaml:"no_log"`
	Env        []struct{ Name string }
	Suboptions map[string]option
}

// documentedOptions reads a module's options, and adds those of the connection.
func documentedOptions(documentation []byte) map[string]option {
	type section struct{ Options map[string]option }
	var shared section
	var own struct {
		Section section `yaml:"DOCUMENTATION"`
	}
	if err := errors.Join(yaml.Unmarshal(collection.Connection(), &shared), yaml.Unmarshal(documentation, &own)); err != nil {
		panic(fmt.Sprint("the embedded documentation is not valid: ", err))
	}
	maps.Copy(shared.Options, own.Section.Options)
	return shared.Options
}
