package pve

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// labPrefix starts the id of a firstboot-lab, whose certificates are new at every start.
const labPrefix = "lab:"

var labSubject = regexp.MustCompile(`/OU=([^/]+)/O=firstboot-lab$`)

// ClusterID identifies the cluster by its root CA, which outlives its nodes and
// their certificates, and which any caller may read. It asks once.
func (e *Engine) ClusterID(ctx context.Context) (string, error) {
	// "localhost" is whichever node answers, so no dead node is asked.
	certificates, err := shared[[]struct{ Filename, Fingerprint, Subject string }](ctx, e.lists, time.Time{}, "/nodes/localhost/certificates/info", nil)
	if err != nil {
		return "", fmt.Errorf("asking which cluster this is: %w", err)
	}
	for _, c := range certificates {
		if c.Filename != "pve-root-ca.pem" || c.Fingerprint == "" {
			continue
		}
		if lab := labSubject.FindStringSubmatch(c.Subject); lab != nil {
			return labPrefix + lab[1], nil
		}
		return strings.ToLower(strings.ReplaceAll(c.Fingerprint, ":", "")), nil
	}
	return "", fmt.Errorf("%s shows no pve-root-ca.pem, which says which cluster it is: check that /etc/pve is mounted on that node", e.api.URL())
}
