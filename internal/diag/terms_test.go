package diag_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"firstboot/internal/testenv"
)

// An argument's name is told from an ordinary word by its underscore.
var (
	snakeCase  = regexp.MustCompile(`\b[a-z][a-z0-9]*(?:_[a-z0-9]+)+\b`)
	documented = regexp.MustCompile("(?m)^\\| `([a-z0-9_]+)`|^ {4}([a-z0-9_]+):")
)

// frontDoorArguments reads the reference of the providers, and the documentation of the modules.
func frontDoorArguments(t *testing.T) map[string]bool {
	t.Helper()
	arguments := map[string]bool{}
	for _, pattern := range []string{"docs/reference/*.md", "collection/plugins/modules/*.yml"} {
		paths, _ := filepath.Glob(filepath.Join(testenv.Root(t), pattern))
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			for _, match := range documented.FindAllStringSubmatch(string(text), -1) {
				arguments[match[1]+match[2]] = true
			}
		}
	}
	if !arguments["pm_ca_file"] || !arguments["allow_restart"] {
		t.Fatal("the arguments of the front doors were not found")
	}
	// These are cloud-init's or XAPI's own names too.
	for _, name := range []string{"vendor_data", "power_state", "blocked_operations"} {
		delete(arguments, name)
	}
	return arguments
}

func TestNoMessageOfAnEngineNamesAnArgument(t *testing.T) {
	arguments := frontDoorArguments(t)
	check := func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			if text, ok := node.(*ast.BasicLit); ok && strings.Contains(text.Value, " ") {
				for _, word := range snakeCase.FindAllString(text.Value, -1) {
					if arguments[word] {
						t.Errorf("%s names the argument %s, for which diag should have a term", path, word)
					}
				}
			}
		}
		return nil
	}
	for _, engine := range []string{"pve", "xo", "cloudinit"} {
		if err := filepath.WalkDir(filepath.Join(testenv.Root(t), "internal", engine), check); err != nil {
			t.Fatal(err)
		}
	}
}
