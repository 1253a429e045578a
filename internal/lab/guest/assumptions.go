package guest

import "io"

// Assumptions are what a model takes on trust about a world that it cannot reach. A real guest assumes nothing.
type Assumptions struct {
	Packages bool `yaml:"packages"` // any package installs, in a guest that has a route out
	Programs bool `yaml:"programs"` // a program that the model does not know succeeds
	// Paths are the files and directories that assumed packages and programs make.
	Paths []string `yaml:"paths"`
}

// TalosImporter is a Runtime that can imitate Talos.
type TalosImporter interface {
	// ImportTalos is Import for an image that holds Talos.
	ImportTalos(image io.Reader, format string) (Volume, error)
}
