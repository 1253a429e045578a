package bpg

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/types"

	"firstboot/internal/provider/tfkit"
	"firstboot/internal/pve/pveenv"
	"firstboot/internal/pve/storage"
)

// soleBlock returns the arguments of a block, or nil if there is none, or none that is known.
func soleBlock(list types.List) tfkit.Arguments {
	if len(list.Elements()) == 0 {
		return nil
	}
	return list.Elements()[0].(types.Object).Attributes()
}

func (f *file) hasSource() bool { return len(f.Raw.Elements())+len(f.Local.Elements()) > 0 }

func (f *file) isSourceKnown() bool {
	for _, list := range []types.List{f.Raw, f.Local} {
		if list.IsUnknown() || anyUnknown(list.Elements()...) {
			return false
		}
		for _, value := range soleBlock(list) {
			if value.IsUnknown() {
				return false
			}
		}
	}
	return true
}

// origin is the name from which the content type follows.
func (f *file) origin() types.String {
	source := soleBlock(f.Local).Text("path")
	if storage.IsURL(source) {
		source = storage.Source{URL: source}.Name()
	}
	return types.StringValue(cmp.Or(source, soleBlock(f.Raw).Text("file_name")))
}

// source reads the block, whose values are known.
func (f *file) source() (name string, source storage.Source, err error) {
	raw, local := soleBlock(f.Raw), soleBlock(f.Local)
	if (raw == nil) == (local == nil) {
		return "", source, errors.New("a file needs one source: write either source_raw or source_file")
	}
	if raw != nil {
		source.Data = raw.Text("data")
		length, _ := strconv.Atoi(raw.Text("resize")) // the schema has it a whole number
		if length > 0 && length < len(source.Data) {
			return "", source, fmt.Errorf("resize is %d, and the data has %d bytes: it can only pad", length, len(source.Data))
		}
		source.Data += strings.Repeat(" ", max(length-len(source.Data), 0))
		return raw.Text("file_name"), source, nil
	}
	switch path := local.Text("path"); {
	case path == "":
		return "", source, errors.New("the path of source_file is empty")
	case storage.IsURL(path):
		source.URL, source.Insecure = path, local.Text("insecure") == "true"
		source.MinTLS, _ = pveenv.ParseTLS(cmp.Or(local.Text("min_tls"), "1.3")) // the schema admits no other
	default:
		source.Path = path
	}
	if local.Text("checksum") != "" {
		source.Checksum, err = storage.NewChecksum("sha256", local.Text("checksum"))
	}
	return cmp.Or(local.Text("file_name"), source.Name()), source, err
}

// tagOf is bpg's, and "" for a file that cannot be read.
func tagOf(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%x-%x", info.ModTime().Unix(), info.Size())
}

// describeSource fills the outputs about a source_file.
func (f *file) describeSource(source storage.Source, length int64) {
	if source.URL != "" {
		f.Size, f.Date, f.Tag = types.Int64Value(length), types.StringValue(""), types.StringValue("")
	} else if info, err := os.Stat(source.Path); err == nil {
		f.Size, f.Tag = types.Int64Value(info.Size()), types.StringValue(tagOf(source.Path))
		f.Date = types.StringValue(info.ModTime().UTC().Format(time.RFC3339))
	}
}
