package cluster

import (
	"context"
	"fmt"

	"firstboot/internal/diag"
)

// Release is a version of Proxmox VE, such as 8.4.
type Release struct{ Major, Minor int }

// AtLeast compares with a version.
func (r Release) AtLeast(major, minor int) bool {
	return r.Major > major || (r.Major == major && r.Minor >= minor)
}

func (r Release) String() string { return fmt.Sprintf("%d.%d", r.Major, r.Minor) }

// Release asks for the version, once in a while.
func (c *Client) Release(ctx context.Context) (Release, error) {
	reply, err := Get[struct{ Version string }](ctx, c.Lists, Recently(), "/version", nil)
	if err != nil {
		return Release{}, err
	}
	var release Release
	if _, err := fmt.Sscanf(reply.Version, "%d.%d", &release.Major, &release.Minor); err != nil {
		return Release{}, fmt.Errorf("%s gives %q as its version, which no Proxmox VE does: check the API URL", c.API.URL(), reply.Version)
	}
	return release, nil
}

// Refusal says that the release is too old to be written to, or is empty.
func (r Release) Refusal() []diag.Message {
	if r.AtLeast(8, 0) {
		return nil
	}
	return []diag.Message{diag.Errorf("Proxmox VE "+r.String()+" is too old",
		"firstboot needs Proxmox VE 8.0 or later, and only reads an older one. "+
			"Upgrade the cluster, or change it with the tool that you used before.")}
}

// RequireSupported comes ahead of every write.
func (c *Client) RequireSupported(ctx context.Context) error {
	release, err := c.Release(ctx)
	if err != nil {
		return err
	}
	return diag.Refusal(release.Refusal())
}
