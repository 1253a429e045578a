package xo

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"firstboot/internal/cloudinit/userdata"
)

// labelPrefix and a token are the description of a drive that was read back before it was used.
const labelPrefix = "firstboot seed "

// instancePrefix and the token make the instance id, unless the meta-data has one.
const instancePrefix = "iid-"

// nonceLength is half of a token.
const nonceLength = 10

func (d Drive) isOurs() bool { return strings.HasPrefix(d.Description, labelPrefix) }

// markerToken is for a new VM. The run that resumes it with the same documents gets the same one.
func markerToken(marker string, c CloudInit) string {
	return fmt.Sprintf("%.10x", sha256.Sum256(fmt.Appendf(nil, "%q %q", marker, c.Documents)))
}

// rerunToken is new, unless a killed run has delivered these documents already: their commands must not run twice.
func rerunToken(o *Observed, c CloudInit) string {
	sign := func(nonce string) string {
		signature := hmac.New(sha256.New, []byte(c.Salt))
		fmt.Fprintf(signature, "%q %q", nonce, userdata.CanonicalDocuments(c.Documents))
		return fmt.Sprintf("%s%.5x", nonce, signature.Sum(nil))
	}
	for _, drive := range o.Seeds {
		token, ours := strings.CutPrefix(drive.Description, labelPrefix)
		if ours && len(token) > nonceLength && token == sign(token[:nonceLength]) {
			return token
		}
	}
	nonce := make([]byte, nonceLength/2)
	rand.Read(nonce)
	return sign(hex.EncodeToString(nonce))
}
