package cluster

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"
)

const (
	// labPrefix starts the id of a firstboot-lab, whose certificates are new at every start.
	labPrefix = "lab:"
	// acceptVariable names the one cluster to which state may move, so it is harmless if it stays set.
	acceptVariable = "FIRSTBOOT_ACCEPT_CLUSTER"
)

var labSubject = regexp.MustCompile(`/OU=([^/]+)/O=firstboot-lab$`)

// ClusterID identifies the cluster by its root CA, which outlives its nodes and
// their certificates, and which any caller may read. It asks once.
func (c *Client) ClusterID(ctx context.Context) (string, error) {
	// "localhost" is whichever node answers, so no dead node is asked.
	const path = "/nodes/localhost/certificates/info"
	certificates, err := Get[[]struct{ Filename, Fingerprint, Subject string }](ctx, c.Lists, time.Time{}, path, nil)
	if err != nil {
		return "", fmt.Errorf("asking which cluster this is: %w", err)
	}
	for _, cert := range certificates {
		if cert.Filename != "pve-root-ca.pem" || cert.Fingerprint == "" {
			continue
		}
		if lab := labSubject.FindStringSubmatch(cert.Subject); lab != nil {
			return labPrefix + lab[1], nil
		}
		return strings.ToLower(strings.ReplaceAll(cert.Fingerprint, ":", "")), nil
	}
	return "", fmt.Errorf("%s shows no pve-root-ca.pem, which says which cluster it is: check that /etc/pve is mounted on that node",
		c.API.URL())
}

// Vouch checks that a stored thing belongs to this cluster, and returns the id to store with it.
// Nothing is read, dropped or changed for it unless this succeeds: to another cluster, all of it is gone.
//
// recorded is the id that was stored, if any. Without one, only finding the thing
// here shows that this is its cluster, and isHere is asked.
func (c *Client) Vouch(ctx context.Context, recorded string, isHere func() (bool, error)) (string, error) {
	id, err := c.ClusterID(ctx)
	switch {
	case err != nil:
		return "", err
	case id == recorded, id == strings.TrimSpace(os.Getenv(acceptVariable)):
		return id, nil
	case recorded != "":
		return "", fmt.Errorf("state has it on %s, but %s is %s. Nothing was changed.\n\n%s",
			describeCluster(recorded), c.API.URL(), describeCluster(id), wayOut(id))
	}
	switch found, err := isHere(); {
	case err != nil:
		return "", err
	case !found:
		return "", fmt.Errorf("it is not on %s at %s, and its state is too old to say which cluster it is on. Nothing was changed.\n\n%s",
			describeCluster(id), c.API.URL(), wayOut(id))
	}
	return id, nil
}

func describeCluster(id string) string {
	if name, isLab := strings.CutPrefix(id, labPrefix); isLab {
		return fmt.Sprintf("the firstboot-lab named %q", name)
	}
	return "cluster " + id
}

func wayOut(id string) string {
	advice := "Check the API URL. If it is right, because the cluster was rebuilt, its root CA replaced or this really deleted,"
	if strings.HasPrefix(id, labPrefix) {
		advice = "Give the lab a state of its own, such as a new workspace or a copy of the configuration. " +
			"Only if this state holds nothing real,"
	}
	return fmt.Sprintf("%s apply once with %s=%s. State then keeps what is found there, and forgets the rest, which is made anew.",
		advice, acceptVariable, id)
}
