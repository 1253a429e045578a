package xoapi

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
)

// Settings are what a user gives of a Config. The XOA_* variables give the rest.
type Settings struct {
	URL                       string
	Username, Password, Token string
	Insecure                  *bool
}

// Client returns a client for the settings. Credentials among them outrank the
// other kind in the environment.
func (s Settings) Client() (*Client, error) {
	config := Config{
		URL:      cmp.Or(s.URL, os.Getenv("XOA_URL")),
		Username: cmp.Or(s.Username, os.Getenv("XOA_USER")), Password: cmp.Or(s.Password, os.Getenv("XOA_PASSWORD")),
	}
	byPassword := s.Username+s.Password != ""
	if !byPassword {
		config.Token = strings.TrimSpace(cmp.Or(s.Token, os.Getenv("XOA_TOKEN")))
	}
	if s.Insecure != nil {
		config.Insecure = *s.Insecure
	} else if text := strings.TrimSpace(os.Getenv("XOA_INSECURE")); text != "" {
		insecure, err := strconv.ParseBool(text)
		if err != nil {
			return nil, fmt.Errorf("XOA_INSECURE must be true or false, not %q", text)
		}
		config.Insecure = insecure
	}
	switch {
	case config.URL == "":
		return nil, errors.New("set url, or XOA_URL, to the server's address, such as wss://xo.example.com")
	case byPassword && s.Token != "":
		return nil, errors.New("give either token, or username and password, but not both")
	case config.Token == "" && (config.Username == "" || config.Password == ""):
		return nil, errors.New("set token (XOA_TOKEN), or both username (XOA_USER) and password (XOA_PASSWORD)")
	}
	return New(config)
}
