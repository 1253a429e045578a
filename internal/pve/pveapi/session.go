package pveapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"
)

// A ticket lasts two hours; it is renewed at half of that.
const ticketRenewal = time.Hour

const ticketPath = "/access/ticket"

// session holds what proves who the client is.
type session struct {
	tokenID, user, password, otp string

	mu      sync.Mutex
	headers http.Header
	ticket  string
	issued  time.Time
	// refused is kept because each 401 takes three seconds, and repeated
	// failures can get the client's address banned.
	refused error
}

func newSession(config Config) *session {
	s := &session{tokenID: config.TokenID, user: config.User, password: config.Password, otp: config.OTP}
	if s.tokenID != "" {
		s.headers = http.Header{"Authorization": {"PVEAPIToken=" + config.TokenID + "=" + config.TokenSecret}}
	} else if config.hasTicket() {
		s.user, s.password = ticketPattern.FindStringSubmatch(config.Ticket)[1], ""
		s.use(config.Ticket, config.CSRFToken)
	}
	return s
}

func (s *session) identity() string { return cmp.Or(s.tokenID, s.user) }

// credentials returns the headers that authenticate a request, signing in when it must.
func (s *session) credentials(ctx context.Context, c *Client) (http.Header, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.refused != nil {
		return nil, s.refused
	}
	if s.tokenID != "" || (s.ticket != "" && time.Since(s.issued) < ticketRenewal) {
		return s.headers, nil
	}
	// A ticket renews itself, without a second factor, which could not be asked for again.
	if s.ticket != "" && s.signIn(ctx, c, s.ticket) == nil {
		return s.headers, nil
	}
	if s.password == "" {
		return nil, fmt.Errorf("the ticket of %s was refused: one lasts two hours, so get a new one, or use an API token", s.user)
	}
	err := s.signIn(ctx, c, s.password)
	if HasStatus(err, http.StatusUnauthorized) {
		s.refused = fmt.Errorf("the sign-in of %s was refused (%w): check the realm, the password and any one-time code", s.user, err)
		return nil, s.refused
	}
	return s.headers, err
}

func (s *session) signIn(ctx context.Context, c *Client, password string) error {
	var reply struct {
		Ticket  string `json:"ticket"`
		CSRF    string `json:"CSRFPreventionToken"`
		NeedTFA Bool   `json:"NeedTFA"`
	}
	post := func(params Params) error {
		params["username"] = s.user
		return c.send(ctx, request{method: http.MethodPost, path: ticketPath, params: params}, nil, &reply)
	}
	if err := post(Params{"password": password}); err != nil {
		return err
	}
	if reply.NeedTFA {
		if s.otp == "" {
			return fmt.Errorf("%s has two-factor authentication: give the one-time code, or use an API token", s.user)
		}
		answer := s.otp
		if !strings.Contains(answer, ":") {
			answer = "totp:" + answer
		}
		if err := post(Params{"tfa-challenge": reply.Ticket, "password": answer}); err != nil {
			return err
		}
	}
	if reply.Ticket == "" {
		return errors.New("the sign-in returned no ticket")
	}
	s.use(reply.Ticket, reply.CSRF)
	return nil
}

func (s *session) use(ticket, csrfToken string) {
	s.ticket, s.issued = ticket, time.Now()
	s.headers = http.Header{"Cookie": {"PVEAuthCookie=" + url.QueryEscape(ticket)}}
	// Proxmox reads header names in any case.
	s.headers.Set("CSRFPreventionToken", csrfToken)
}

// expire drops the ticket behind used, and reports whether signing in again can help.
func (s *session) expire(used http.Header) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tokenID == "" && used.Get("Cookie") == s.headers.Get("Cookie") {
		s.ticket = ""
	}
	return s.tokenID == ""
}

// refusal explains a 401 that signing in cannot cure.
func (s *session) refusal(err error) error {
	if s.tokenID == "" {
		return fmt.Errorf("the ticket of %s was refused (%w): check that the nodes' clocks agree", s.user, err)
	}
	return fmt.Errorf("the API token %s was refused (%w): check its id and its secret, and that neither it nor its user has expired",
		s.tokenID, err)
}
