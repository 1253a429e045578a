package xenorchestra

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/types"
)

// disksOf reads "root:10 data:1".
func disksOf(text string) (disks []diskModel) {
	for word := range strings.FieldsSeq(text) {
		name, size, _ := strings.Cut(word, ":")
		number, _ := strconv.ParseInt(size, 10, 64)
		disks = append(disks, diskModel{Name: types.StringValue(name), SR: types.StringValue("sr"), Size: types.Int64Value(number)})
	}
	return disks
}

func TestWhichDiskABlockStandsFor(t *testing.T) {
	for name, test := range map[string]struct{ before, after, want string }{
		"reordered":                    {"root:10 a:1 b:1", "b:1 root:10 a:1", "2 0 1"},
		"one removed":                  {"root:10 a:1 b:1", "root:10 b:1", "0 2"},
		"one added in front":           {"root:10", "a:1 root:10", "new 0"},
		"renamed and grown":            {"root:10 a:1", "root:10 c:5", "0 1"},
		"all renamed":                  {"root:1 a:1", "x:1 y:1", "0 1"},
		"renamed and reordered":        {"root:10 a:1 b:2", "root:10 b:2 c:1", "0 2 1"},
		"all renamed and reordered":    {"root:10 a:1", "y:1 x:10", "1 0"},
		"one removed, one renamed":     {"root:10 a:1 b:2", "root:10 c:2", "0 2"},
		"put back in another's place":  {"root:10 a:1", "root:10 old:1", "0 back"},
		"renamed, reordered and grown": {"root:10 a:1", "a:1 system:20", "doubt"},
		"one of two twins renamed":     {"root:10 a:1 b:1", "root:10 c:1", "doubt"},
	} {
		found := matchDisks(disksOf(test.after), disksOf(test.before), []detachedDisk{{Name: "old", VDI: "v"}})
		var words []string
		for i, j := range found.pairs {
			switch {
			case found.former[i] != nil:
				words = append(words, "back")
			case j < 0:
				words = append(words, "new")
			default:
				words = append(words, fmt.Sprint(j))
			}
		}
		got := strings.Join(words, " ")
		if found.doubt != nil {
			got = "doubt"
		}
		if got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestASentenceKeepsItsCharacters(t *testing.T) {
	for text, want := range map[string]string{
		"žluťoučký kůň": "Žluťoučký kůň.", "数据 is full.": "数据 is full.",
		`disk "é" is gone`: `Disk "é" is gone.`, "vm.set: ß": "vm.set: ß.",
	} {
		if got := sentence(errors.New(text)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
