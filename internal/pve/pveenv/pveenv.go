// Package pveenv reads the PM_* variables, which say where a cluster is and how to sign in to it.
package pveenv

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"firstboot/internal/pve/pveapi"
)

// Settings are what the variables say.
type Settings struct {
	API pveapi.Config
	// TaskTimeout is 0 for the engine's default.
	TaskTimeout time.Duration
	Debug       bool
}

// Read parses the variables. A front door lets its own arguments win by answering for them in getenv.
func Read(getenv func(name string) string) (Settings, error) {
	insecure, insecureErr := parse(getenv, "PM_TLS_INSECURE", "true or false", parseBool)
	debug, debugErr := parse(getenv, "PM_DEBUG", "true or false", parseBool)
	seconds, timeoutErr := parse(getenv, "PM_TIMEOUT", "a number of seconds", strconv.Atoi)
	headers, headersErr := pveapi.ParseHeaders(getenv("PM_HTTP_HEADERS"))
	if headersErr != nil {
		headersErr = fmt.Errorf("PM_HTTP_HEADERS: %w", headersErr)
	}
	api := pveapi.Config{
		URL: getenv("PM_API_URL"), TokenID: getenv("PM_API_TOKEN_ID"), TokenSecret: getenv("PM_API_TOKEN_SECRET"),
		User: getenv("PM_USER"), Password: getenv("PM_PASS"), OTP: getenv("PM_OTP"),
		Insecure: insecure, CAFile: getenv("PM_CA_FILE"), Proxy: getenv("PM_PROXY"), Headers: headers,
	}
	return Settings{api, time.Duration(max(seconds, 0)) * time.Second, debug}, errors.Join(insecureErr, timeoutErr, headersErr, debugErr)
}

func parse[T any](getenv func(string) string, name, want string, convert func(string) (T, error)) (value T, err error) {
	text := strings.TrimSpace(getenv(name))
	if text == "" {
		return value, nil
	}
	value, err = convert(text)
	if err != nil {
		return value, fmt.Errorf("%s is %q: write %s", name, text, want)
	}
	return value, nil
}

// parseBool takes both Proxmox's spellings and Go's.
func parseBool(text string) (bool, error) {
	if value, ok := pveapi.ParseBool(text); ok {
		return value, nil
	}
	return strconv.ParseBool(text)
}
