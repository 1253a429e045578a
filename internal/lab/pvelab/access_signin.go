package pvelab

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base32"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var errAuthentication = bare(http.StatusUnauthorized, "Authentication failed!")

func (s *Server) sign(text string) string {
	mac := hmac.New(sha256.New, []byte(s.ticketKey))
	mac.Write([]byte(text))
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

// expireTickets changes the key that signs tickets, which a client cannot tell from their end.
func (s *Server) expireTickets() { s.ticketKey = rand.Text() }

func (s *Server) newTicket(subject string) string {
	text := fmt.Sprintf("PVE:%s:%08X", subject, time.Now().Unix())
	return text + "::" + s.sign(text)
}

var ticketForm = regexp.MustCompile(`^(PVE:(.+):([0-9A-F]{8}))::(.+)$`)

// ticketSubject is empty unless the ticket is ours and still valid.
func (s *Server) ticketSubject(ticket string) string {
	m := ticketForm.FindStringSubmatch(ticket)
	if m == nil || m[4] != s.sign(m[1]) {
		return ""
	}
	issued, _ := strconv.ParseInt(m[3], 16, 64)
	if time.Since(time.Unix(issued, 0)) > cmp.Or(s.timing.TicketLimit, 2*time.Hour) {
		return ""
	}
	return m[2]
}

func (s *Server) csrfToken(user, stamp string) string { return stamp + ":" + s.sign(stamp+user) }

var (
	cookieForm = regexp.MustCompile(`(?:^|\s|;)PVEAuthCookie[= ]([^;]*)`)
	tokenForm  = regexp.MustCompile(`(?:^|\s)PVEAPIToken[= ]([^;]*)`)
)

func credential(form *regexp.Regexp, header string) string {
	m := form.FindStringSubmatch(header)
	if m == nil {
		return ""
	}
	text, _ := url.PathUnescape(m[1])
	return text
}

// authenticate returns the user or the token that sent a request.
func (s *Server) authenticate(r *http.Request) (string, error) {
	authorization := r.Header.Get("Authorization")
	if ticket := cmp.Or(credential(cookieForm, r.Header.Get("Cookie")), credential(cookieForm, authorization)); ticket != "" {
		user := s.ticketSubject(ticket)
		if !s.enabled(user) {
			return "", errAuthentication
		}
		csrf := r.Header.Get("CSRFPreventionToken")
		if stamp, _, _ := strings.Cut(csrf, ":"); r.Method != http.MethodGet && csrf != s.csrfToken(user, stamp) {
			return "", bare(http.StatusUnauthorized, "Permission denied - invalid csrf token")
		}
		return user, nil
	}
	presented := credential(tokenForm, authorization)
	if presented == "" {
		return "", bare(http.StatusUnauthorized, "No ticket")
	}
	id, secret, _ := strings.Cut(presented, "=")
	user, _ := splitTokenID(id)
	token := s.token(id)
	if token == nil || token.secret != secret || !s.enabled(user) || token.expires != 0 && token.expires < time.Now().Unix() {
		return "", errAuthentication
	}
	return id, nil
}

func (s *Server) enabled(user string) bool { return s.accounts[user] != nil }

// halfSignedIn marks the subject of a ticket that still lacks the second factor.
const halfSignedIn = "!tfa!%7B%22totp%22%3Atrue%7D!"

func (c *call) createTicket() (any, error) {
	user, password := c.text("username"), c.text("password")
	if realm := c.text("realm"); realm != "" && !strings.HasSuffix(user, "@"+realm) {
		user += "@" + realm
	}
	failure := &refusal{status: http.StatusUnauthorized, message: "authentication failure"}
	if !c.enabled(user) {
		return nil, failure
	}
	a := c.accounts[user]
	answer := object{"username": user, "CSRFPreventionToken": c.csrfToken(user, fmt.Sprintf("%08X", time.Now().Unix()))}
	switch {
	case c.has("tfa-challenge"):
		code, isTOTP := strings.CutPrefix(password, "totp:")
		if c.ticketSubject(c.text("tfa-challenge")) != halfSignedIn+user || !isTOTP || !validTOTP(a.totp, code) {
			return nil, failure
		}
	case c.ticketSubject(password) == user:
	case a.password == "" || password != a.password:
		return nil, failure
	case a.totp != "":
		answer["ticket"], answer["NeedTFA"] = c.newTicket(halfSignedIn+user), 1
		return answer, nil
	}
	answer["ticket"], answer["cap"] = c.newTicket(user), c.capabilities(user)
	if len(c.nodes) > 1 {
		answer["clustername"] = c.clusterName
	}
	return answer, nil
}

// TOTP returns the one-time code of a base32 secret at a time (RFC 6238).
func TOTP(secret string, at time.Time) string {
	key, _ := decodeTOTPSecret(secret)
	mac := hmac.New(sha1.New, key)
	mac.Write(binary.BigEndian.AppendUint64(nil, uint64(at.Unix()/30)))
	sum := mac.Sum(nil)
	return fmt.Sprintf("%06d", binary.BigEndian.Uint32(sum[sum[len(sum)-1]&0xf:])&0x7fffffff%1_000_000)
}

func decodeTOTPSecret(secret string) ([]byte, error) {
	return base32.StdEncoding.WithPadding(base32.NoPadding).DecodeString(strings.ToUpper(strings.TrimRight(secret, "=")))
}

func validTOTP(secret, code string) bool {
	for _, skew := range []time.Duration{-30 * time.Second, 0, 30 * time.Second} {
		if code == TOTP(secret, time.Now().Add(skew)) {
			return true
		}
	}
	return false
}

// capabilityAreas sorts privileges into the parts of the web interface that they unlock.
var capabilityAreas = map[string]*regexp.Regexp{
	"access":  regexp.MustCompile(`^(User|Group|Permissions)\.`),
	"dc":      regexp.MustCompile(`^(Sys\.Audit|Sys\.Modify|SDN\.)`),
	"mapping": regexp.MustCompile(`^(Mapping|Permissions)\.`),
	"nodes":   regexp.MustCompile(`^(Sys|Permissions)\.`),
	"sdn":     regexp.MustCompile(`^(SDN|Permissions)\.`),
	"storage": regexp.MustCompile(`^(Datastore|Permissions)\.`),
	"vms":     regexp.MustCompile(`^(VM|Permissions)\.`),
}

func (s *Server) capabilities(user string) object {
	capabilities := object{}
	for area, relevant := range capabilityAreas {
		held := object{}
		for _, at := range append(s.aclPaths(), "/mapping") {
			top, _, _ := strings.Cut(at[1:], "/")
			if cmp.Or(top, "dc") != area && (top != "pool" || area != "vms" && area != "storage") {
				continue
			}
			for privilege := range s.privileges(user, at) {
				if relevant.MatchString(privilege) {
					held[privilege] = 1
				}
			}
		}
		capabilities[area] = held
	}
	return capabilities
}
