package ansible

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"firstboot/internal/pve/cluster"
	"firstboot/internal/pve/pveapi"
	"firstboot/internal/pve/storage"
)

const defaultPort = "8006"

// connection holds the arguments that say where the cluster is, and how to sign in.
type connection struct {
	Host           string `json:"api_host"`
	Port           int    `json:"api_port"`
	User           string `json:"api_user"`
	Password       string `json:"api_password"`
	OTP            string `json:"api_otp"`
	TokenID        string `json:"api_token_id"`
	TokenSecret    string `json:"api_token_secret"`
	CAPath         string `json:"ca_path"`
	ValidateCerts  bool   `json:"validate_certs"`
	RequestTimeout int    `json:"api_timeout"`
}

func (c connection) isRoot() bool { return c.User == "root@pam" && c.Password != "" }

// address is the host with its port. A port in api_host wins over api_port.
func (c connection) address() string {
	host, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(c.Host), "https://"), "/")
	if _, _, err := net.SplitHostPort(host); err == nil {
		return host
	}
	port := defaultPort
	if c.Port != 0 {
		port = strconv.Itoa(c.Port)
	}
	return net.JoinHostPort(strings.Trim(host, "[]"), port)
}

func (c connection) config() (pveapi.Config, error) {
	config := pveapi.Config{
		URL: "https://" + c.address(), Insecure: !c.ValidateCerts, Timeout: time.Duration(c.RequestTimeout) * time.Second,
	}
	if c.ValidateCerts {
		config.CAFile = c.CAPath
	}
	switch {
	case strings.TrimSpace(c.Host) == "":
		return config, errors.New("give api_host, or set PROXMOX_HOST; on a node itself, localhost will do")
	case strings.Contains(strings.TrimPrefix(c.Host, "https://"), "://"):
		return config, errors.New("api_host must be a name or an address: Proxmox speaks https alone")
	case c.Password != "":
		config.User, config.Password, config.OTP = c.User, c.Password, c.OTP
	case c.TokenID == "" || c.TokenSecret == "":
		return config, errors.New("give api_token_id and api_token_secret together, or api_password")
	case strings.Contains(c.TokenID, "!"):
		config.TokenID, config.TokenSecret = c.TokenID, c.TokenSecret
	default:
		config.TokenID, config.TokenSecret = c.User+"!"+c.TokenID, c.TokenSecret
	}
	return config, nil
}

// connect makes no request yet.
func (c connection) connect(stepTimeout time.Duration, getenv func(string) string) (*storage.Files, error) {
	config, err := c.config()
	if err != nil {
		return nil, err
	}
	api, err := pveapi.New(config)
	if err != nil {
		return nil, err
	}
	options := cluster.Options{TaskTimeout: stepTimeout}
	// An account with no home gets no journal, which only an interrupted creation would miss.
	userCache, _ := os.UserCacheDir()
	if cache := cmp.Or(getenv("XDG_CACHE_HOME"), userCache); cache != "" {
		options.JournalDir = filepath.Join(cache, "firstboot", "journal", url.QueryEscape(c.address()))
	}
	return storage.New(cluster.New(api, options)), nil
}
