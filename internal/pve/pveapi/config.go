package pveapi

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Config says where a cluster is and how to sign in to it.
type Config struct {
	// URL is the API's address. "/api2/json" is added where it is missing.
	URL string
	// TokenID is "user@realm!name". A token wins over a ticket, and that over a password.
	TokenID, TokenSecret string
	// Ticket and CSRFToken are those of an earlier sign-in.
	Ticket, CSRFToken   string
	User, Password, OTP string

	Insecure bool
	// MinTLS is 0 for Go's default.
	MinTLS uint16
	// CAFile holds PEM certificates to trust beside the system's.
	CAFile  string
	Proxy   string
	Headers http.Header
	// Timeout bounds one request, uploads apart.
	Timeout time.Duration
	// Log gets a line for each request, and never a value that was sent or received.
	Log *slog.Logger
}

const apiPath = "/api2/json"

var tokenIDPattern = regexp.MustCompile(`^[^\s:/]+@[A-Za-z][\w.-]*![A-Za-z][\w.-]*$`)

var ticketPattern = regexp.MustCompile(`^PVE:([^:]+@[^:]+):`)

func (c Config) hasTicket() bool { return c.Ticket != "" && c.CSRFToken != "" }

func (c Config) baseURL() (string, error) {
	const example = "write it like https://pve.example.com:8006/api2/json"
	if c.URL == "" {
		return "", errors.New("no Proxmox API URL is set: " + example)
	}
	parsed, err := url.Parse(strings.TrimSpace(c.URL))
	if err != nil || parsed.Host == "" || (parsed.Scheme != "https" && parsed.Scheme != "http") {
		return "", errors.New("the Proxmox API URL is not an https address: " + example)
	}
	if parsed.User != nil {
		return "", errors.New(
			"the Proxmox API URL holds credentials, which Proxmox does not read: give them as a token, or as a user and a password")
	}
	path := strings.TrimSuffix(strings.TrimRight(parsed.EscapedPath(), "/"), apiPath)
	return parsed.Scheme + "://" + parsed.Host + path + apiPath, nil
}

func (c Config) checkCredentials() error {
	switch {
	case c.TokenID != "" && !tokenIDPattern.MatchString(c.TokenID):
		// The value stays out of the message: it may be the secret, pasted in the wrong place.
		return errors.New("the API token id must have the form user@realm!name, such as terraform@pve!ci")
	case c.TokenID != "" && c.TokenSecret == "":
		return fmt.Errorf("the API token %s has no secret: set the one that Proxmox showed when it made the token", c.TokenID)
	case c.TokenID != "":
		return nil
	case c.hasTicket() && !ticketPattern.MatchString(c.Ticket):
		return errors.New("the ticket must be whole, as Proxmox gave it: it begins with PVE and the user's name")
	case c.hasTicket():
		return nil
	case c.Password == "" && c.Ticket+c.CSRFToken != "":
		return errors.New("a ticket and its CSRF prevention token go together: set both")
	case c.User == "" || c.Password == "":
		return errors.New("no Proxmox credentials are set: give an API token's id and secret, or a user and a password")
	case !strings.Contains(c.User, "@"):
		return fmt.Errorf("the user %q has no realm: write it like %[2]s@pam or %[2]s@pve", c.User, c.User)
	}
	return nil
}

func (c Config) transport() (*http.Transport, error) {
	security := &tls.Config{InsecureSkipVerify: c.Insecure, MinVersion: c.MinTLS, ClientSessionCache: tls.NewLRUClientSessionCache(0)}
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSClientConfig:     security,
		TLSHandshakeTimeout: 30 * time.Second,
		MaxIdleConnsPerHost: 32,
		// Proxmox hangs up after five idle seconds; a write must not race with that.
		IdleConnTimeout: 4 * time.Second,
	}
	if c.Proxy != "" {
		proxy, err := url.Parse(c.Proxy)
		if err != nil || proxy.Host == "" {
			return nil, errors.New("the proxy is not a URL: write it like http://proxy.example.com:3128 or socks5://proxy.example.com:1080")
		}
		transport.Proxy = http.ProxyURL(proxy)
	}
	if c.CAFile != "" {
		pem, err := os.ReadFile(c.CAFile)
		if err != nil {
			return nil, fmt.Errorf("cannot read the CA file: %w", err)
		}
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		if !roots.AppendCertsFromPEM([]byte(strings.TrimPrefix(string(pem), "\ufeff"))) {
			return nil, fmt.Errorf("the CA file %s holds no PEM certificate: use a copy of /etc/pve/pve-root-ca.pem from a node", c.CAFile)
		}
		transport.TLSClientConfig.RootCAs = roots
	}
	return transport, nil
}

// ParseHeaders reads extra HTTP headers written as "Name,Value,Name,Value".
func ParseHeaders(list string) (http.Header, error) {
	headers := http.Header{}
	if list == "" {
		return headers, nil
	}
	for pair := range slices.Chunk(strings.Split(list, ","), 2) {
		if len(pair) < 2 {
			return nil, errors.New("a header has a name without a value: write them as Name,Value,Name,Value")
		}
		headers.Add(strings.TrimSpace(pair[0]), strings.TrimSpace(pair[1]))
	}
	return headers, nil
}
