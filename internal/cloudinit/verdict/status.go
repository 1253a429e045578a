package verdict

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

// status is what matters in cloud-init's status.json.
type status struct {
	stage  string
	ended  bool
	errors []string
	// warnings is empty before cloud-init 23.4, which has them in the log alone.
	warnings []string
}

var stageNames = []string{"init-local", "init", "modules-config", "modules-final"}

// parseStatus makes nothing of a file that it cannot read, which leaves the boot running.
func parseStatus(content []byte) status {
	var file struct{ V1 map[string]json.RawMessage }
	var s status
	if json.Unmarshal(content, &file) != nil {
		return s
	}
	for _, name := range stageNames {
		var stage struct {
			Start, Finished *float64
			Errors          []string
			Recoverable     map[string][]string `json:"recoverable_errors"`
		}
		if json.Unmarshal(file.V1[name], &stage) != nil {
			continue
		}
		if stage.Start != nil {
			s.stage = name
		}
		s.ended = name == "modules-final" && stage.Finished != nil
		s.errors = append(s.errors, stage.Errors...)
		for _, warning := range slices.Concat(stage.Recoverable["WARNING"], stage.Recoverable["ERROR"], stage.Recoverable["CRITICAL"]) {
			firstLine, _, _ := strings.Cut(warning, "\n")
			s.warnings = append(s.warnings, firstLine)
		}
	}
	return s
}

// result is cloud-init's result.json.
type result struct {
	Datasource string
	Errors     []string
}

func parseResult(content string) (r result, readable bool) {
	var file struct{ V1 *result }
	if json.Unmarshal([]byte(content), &file) != nil || file.V1 == nil {
		return result{}, false
	}
	return *file.V1, true
}

func (r result) missedSeed() bool {
	return r.Datasource == "" && len(r.Errors) == 0 || strings.HasPrefix(r.Datasource, "DataSourceNone")
}

// An error of a module is a Python tuple that starts with the module's name.
var moduleError = regexp.MustCompile(`^\('([^']+)', `)

func (e *evidence) addErrors(errors []string) {
	for _, text := range errors {
		e.addSign(anError)
		e.errors = addOnce(e.errors, text, maxErrors)
		if module := moduleError.FindStringSubmatch(text); module != nil {
			e.failed = addOnce(e.failed, module[1], maxNames)
		}
	}
}
