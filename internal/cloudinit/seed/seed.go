// Package seed turns cloud-init's documents into the ISO9660 image that its
// NoCloud datasource reads from any block device, and back.
package seed

// label is the volume name by which cloud-init finds a seed.
const label = "cidata"

// Documents are the files of a seed. Each may be empty.
type Documents struct {
	UserData, VendorData, MetaData, NetworkConfig []byte
}

// file is a document under its names in an image.
type file struct {
	name      string // what a guest sees, through Rock Ridge or Joliet
	shortName string // the 8.3 name that ISO9660 itself requires
	need      need
	content   *[]byte
}

// A need says who must find a file, even an empty one.
type need int

const (
	byNobody    need = iota // no agent can use an empty network-config, and Talos fails on one
	byAfterburn             // it refuses a seed that lacks the file
	byCloudInit             // and so does cloud-init
)

// files lists the documents sorted by name, which is a directory's order.
func (d *Documents) files() []file {
	return []file{
		{"meta-data", "META_DAT.;1", byCloudInit, &d.MetaData},
		{"network-config", "NETWORK_.;1", byNobody, &d.NetworkConfig},
		{"user-data", "USER_DAT.;1", byCloudInit, &d.UserData},
		{"vendor-data", "VENDOR_D.;1", byAfterburn, &d.VendorData},
	}
}
