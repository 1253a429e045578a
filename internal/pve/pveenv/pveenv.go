// Package pveenv reads the variables that say where a cluster is and how to sign in to it:
// Telmate's PM_*, and bpg's PROXMOX_VE_*, which may also be written PM_VE_*.
package pveenv

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"firstboot/internal/diag"
	"firstboot/internal/pve/pveapi"
)

// Settings are what the variables say.
type Settings struct {
	API pveapi.Config
	// IsBPG says that the address and the credentials are those of bpg's names.
	IsBPG bool
	// TaskTimeout is 0 for the engine's default.
	TaskTimeout time.Duration
	Debug       bool
	// TempDir is "" for the engine's default.
	TempDir string
	Notes   []diag.Message
}

// Lookup returns the value of a variable, or "".
type Lookup func(name string) string

func (l Lookup) hasAny(names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return l(name) != "" })
}

// The address, and then the credentials, in each dialect.
var (
	telmateSignIn = []string{"PM_API_URL", "PM_API_TOKEN_ID", "PM_API_TOKEN_SECRET", "PM_USER", "PM_PASS"}
	bpgSignIn     = []string{
		"PROXMOX_VE_ENDPOINT", "PROXMOX_VE_API_TOKEN", "PROXMOX_VE_AUTH_TICKET", "PROXMOX_VE_CSRF_PREVENTION_TOKEN",
		"PROXMOX_VE_USERNAME", "PROXMOX_VE_PASSWORD",
	}
)

// Read parses the variables.
func Read(getenv Lookup) (Settings, error) {
	return ReadWith(func(string) string { return "" }, getenv)
}

// ReadWith lets a front door's arguments, each under the name of its variable, win over the variables.
//
// The address and the credentials come from one dialect, so that one cluster's secret is never sent to another.
func ReadWith(argument, getenv Lookup) (Settings, error) {
	var get Lookup = func(name string) string {
		return cmp.Or(argument(name), getenv(name), getenv(strings.Replace(name, "PROXMOX_VE_", "PM_VE_", 1)))
	}
	s := Settings{TempDir: get("PROXMOX_VE_TMPDIR")}
	switch isTelmate, isBPG := argument.hasAny(telmateSignIn), argument.hasAny(bpgSignIn); {
	case isTelmate && isBPG:
		return s, errors.New("the address and the credentials are given partly in Telmate's arguments, and partly in bpg's: keep to one")
	case isTelmate || isBPG:
		s.IsBPG = isBPG
	case get("PM_API_URL") != "":
		s.Notes = rivalEndpoint(get)
	default:
		s.IsBPG = get("PROXMOX_VE_ENDPOINT") != "" || get.hasAny(bpgSignIn) && !get.hasAny(telmateSignIn)
	}

	// What is not about signing in works as an argument in either dialect.
	either := func(telmate, bpg string) string {
		if argument(bpg) != "" || s.IsBPG && argument(telmate) == "" {
			return bpg
		}
		return telmate
	}
	var problems []error
	if s.IsBPG {
		s.API, problems = bpgAPI(get)
	} else {
		s.API = pveapi.Config{
			URL: get("PM_API_URL"), TokenID: get("PM_API_TOKEN_ID"), TokenSecret: get("PM_API_TOKEN_SECRET"),
			User: get("PM_USER"), Password: get("PM_PASS"),
		}
	}
	s.API.OTP, s.API.CAFile, s.API.Proxy = get(either("PM_OTP", "PROXMOX_VE_OTP")), get("PM_CA_FILE"), get("PM_PROXY")
	s.API.Insecure = parse(get, either("PM_TLS_INSECURE", "PROXMOX_VE_INSECURE"), "true or false", parseBool, &problems)
	if s.IsBPG || argument("PROXMOX_VE_MIN_TLS") != "" {
		s.API.MinTLS = cmp.Or(parse(get, "PROXMOX_VE_MIN_TLS", "1.0, 1.1, 1.2 or 1.3", ParseTLS, &problems), tls.VersionTLS13)
	}
	s.Debug = parse(get, "PM_DEBUG", "true or false", parseBool, &problems)
	s.TaskTimeout = time.Duration(max(parse(get, "PM_TIMEOUT", "a number of seconds", strconv.Atoi, &problems), 0)) * time.Second
	headers, err := pveapi.ParseHeaders(get("PM_HTTP_HEADERS"))
	if err != nil {
		problems = append(problems, fmt.Errorf("PM_HTTP_HEADERS: %w", err))
	}
	s.API.Headers = headers
	return s, errors.Join(problems...)
}

func bpgAPI(get Lookup) (api pveapi.Config, problems []error) {
	api = pveapi.Config{
		URL: get("PROXMOX_VE_ENDPOINT"), User: get("PROXMOX_VE_USERNAME"), Password: get("PROXMOX_VE_PASSWORD"),
		Ticket: get("PROXMOX_VE_AUTH_TICKET"), CSRFToken: get("PROXMOX_VE_CSRF_PREVENTION_TOKEN"),
	}
	token := get("PROXMOX_VE_API_TOKEN")
	// A user's name may hold an equals sign, and a secret holds none.
	if at := strings.LastIndex(token, "="); at > 0 {
		api.TokenID, api.TokenSecret = token[:at], token[at+1:]
	} else if token != "" {
		problems = append(problems, errors.New("PROXMOX_VE_API_TOKEN must have the form USER@REALM!NAME=SECRET"))
	}
	return api, problems
}

// rivalEndpoint warns where only the order of the dialects decides between two servers.
func rivalEndpoint(get Lookup) []diag.Message {
	used, usedErr := url.Parse(get("PM_API_URL"))
	other, otherErr := url.Parse(get("PROXMOX_VE_ENDPOINT"))
	if usedErr != nil || otherErr != nil || other.Host == "" || other.Hostname() == used.Hostname() {
		return nil
	}
	return []diag.Message{diag.Warningf("Two variables name a server",
		"PM_API_URL names %s, which is used. For %s, which PROXMOX_VE_ENDPOINT names, unset PM_API_URL.", used.Host, other.Host)}
}

func parse[T any](get Lookup, name, want string, convert func(string) (T, error), problems *[]error) (value T) {
	text := strings.TrimSpace(get(name))
	if text == "" {
		return value
	}
	value, err := convert(text)
	if err != nil {
		*problems = append(*problems, fmt.Errorf("%s is %q: write %s", name, text, want))
	}
	return value
}

// parseBool takes both Proxmox's spellings and Go's.
func parseBool(text string) (bool, error) {
	if value, ok := pveapi.ParseBool(text); ok {
		return value, nil
	}
	return strconv.ParseBool(text)
}

// ParseTLS reads a version of TLS, such as "1.2".
func ParseTLS(text string) (uint16, error) {
	for version := uint16(tls.VersionTLS10); version <= tls.VersionTLS13; version++ {
		if tls.VersionName(version) == "TLS "+text {
			return version, nil
		}
	}
	return 0, fmt.Errorf("%q is no version of TLS", text)
}
