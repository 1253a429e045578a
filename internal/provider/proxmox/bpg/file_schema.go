package bpg

import (
	"context"
	"regexp"

	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"firstboot/internal/provider/proxmox/connection"
	"firstboot/internal/provider/tfkit"
)

func fileResource(cluster *connection.Cluster) resource.Resource {
	const name = longPrefix + "file"
	return &tfkit.Resource[file, *connection.Session, *file]{
		Backend: cluster, TypeName: name, MovesFrom: []string{name}, FillsDefaults: true, Timeout: transferCeiling,
		Noun: "file", Name: (*file).label, Verbs: map[tfkit.Operation]string{tfkit.Create: "store"},
		Plan: (*file).plan, Replacing: (*file).replacing, Import: importFile, Shape: fileSchema(),
	}
}

func fileSchema() schema.Schema {
	oneOf := stringvalidator.OneOf
	content := tfkit.OptionalText("`snippets`, `iso`, `import` or `vztmpl`. Default: by the source's name.",
		oneOf("snippets", "iso", "import", "vztmpl", "backup"))
	content.Computed, content.PlanModifiers = true, []planmodifier.String{contentByName{}}
	isOctal := stringvalidator.RegexMatches(regexp.MustCompile(`^[0-7]{0,5}$`), "must be octal, such as 0700")
	isTLS := oneOf("", "1.0", "1.1", "1.2", "1.3")
	single := []validator.List{listvalidator.SizeAtMost(1)}
	return schema.Schema{
		Description: "A file that is uploaded, or a snippet, which is not stored on the node: a VM gets it through `document`. " +
			"Import it as `NODE/DATASTORE:CONTENT/NAME`.",
		Attributes: withStoredFile(map[string]schema.Attribute{
			"content_type": content,
			"document": schema.StringAttribute{
				Computed: true, Sensitive: true,
				Description: "A snippet's name and text, for a VM's `*_data_file_id`. For any other file it is `id`.",
			},
			"file_name":              tfkit.ComputedText("The file's name."),
			"file_modification_date": tfkit.ComputedText("When a local source was last written, as of its upload."),
			"file_size":              schema.Int64Attribute{Computed: true, Description: "The length of a `source_file` in bytes."},
			"file_tag":               tfkit.ComputedText("The time and the length of a local source, in hex."),
			"file_sha256":            tfkit.ComputedText("The checksum of a local source that is no snippet. A change replaces the file."),
			"file_mode":              tfkit.OptionalText("Does nothing: the API sets no mode.", isOctal),
			"overwrite":              tfkit.DefaultFlag("Upload over a file of this name that is there already.", true),
			"timeout_upload":         tfkit.DefaultCount("Seconds for the upload, and as many for a twin.", 1800),
			"upload_mode":            tfkit.DefaultText("Does nothing: no file goes over SSH.", "stream", oneOf("stream", "sftp")),
		}),
		Blocks: map[string]schema.Block{
			"source_raw": schema.ListNestedBlock{Validators: single, NestedObject: schema.NestedBlockObject{
				Attributes: map[string]schema.Attribute{
					"data":      tfkit.RequiredText("The content."),
					"file_name": tfkit.RequiredText("The file's name."),
					"resize":    tfkit.DefaultCount("Pad with spaces to this many bytes.", 0),
				},
			}},
			"source_file": schema.ListNestedBlock{Validators: single, NestedObject: schema.NestedBlockObject{
				Attributes: map[string]schema.Attribute{
					"path":      tfkit.RequiredText("A local file, whose edits replace this one, or a URL that the provider reads."),
					"file_name": tfkit.DefaultText("The file's name, if not the source's.", ""),
					"checksum":  tfkit.DefaultText("The source's SHA-256, in hex.", ""),
					"changed":   tfkit.DefaultFlag("A change of this replaces the file.", false),
					"insecure":  tfkit.DefaultFlag("Do not verify the URL's certificate.", false),
					"min_tls":   tfkit.DefaultText("The lowest version of TLS for the URL, if not `1.3`.", "", isTLS),
				},
			}},
		},
	}
}

// contentByName plans a content_type that is unset. One that cannot be told stays unknown, and the plan of the file says so.
type contentByName struct{}

func (contentByName) Description(context.Context) string         { return "" }
func (contentByName) MarkdownDescription(context.Context) string { return "" }

func (contentByName) PlanModifyString(ctx context.Context, req planmodifier.StringRequest, resp *planmodifier.StringResponse) {
	var config file
	resp.Diagnostics.Append(req.Config.Get(ctx, &config)...)
	origin := config.origin()
	switch content := contentOfName(origin.ValueString()); {
	case !req.ConfigValue.IsNull():
	case !req.StateValue.IsNull():
		resp.PlanValue = req.StateValue
	case content != "":
		resp.PlanValue = types.StringValue(content)
	case origin.ValueString() != "":
		resp.Diagnostics.AddError("The file needs a content_type", "Its name does not tell: write snippets, iso, import or vztmpl.")
	}
}

var contentsByName = map[string]*regexp.Regexp{
	"vztmpl":   regexp.MustCompile(`\.tar\.(gz|xz|zst|bz2)$`),
	"import":   regexp.MustCompile(`\.(qcow2|raw|vmdk)$`),
	"iso":      regexp.MustCompile(`(?i)\.(iso|img)$`),
	"snippets": regexp.MustCompile(`(?i)\.ya?ml$`),
}

func contentOfName(name string) string {
	for content, form := range contentsByName {
		if form.MatchString(name) {
			return content
		}
	}
	return ""
}
