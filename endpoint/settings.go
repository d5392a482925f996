// Package endpoint is the far end of a flow: the settings that every connector
// takes, and dialling with them. It is offered to outside programs as part of
// the source and sink contracts. It knows no application protocol.
package endpoint

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"
)

const defaultTimeout = 30 * time.Second

// Settings are embedded in the settings of every connector.
type Settings struct {
	URL      string        `yaml:"url" doc:"The far end; its scheme picks the connector."`
	URLs     []string      `yaml:"urls" doc:"Several far ends to fail over between, in place of url."`
	User     string        `yaml:"user" doc:"The login name, in place of one in the URL."`
	Password string        `yaml:"password" setting:"secret" doc:"The password, in place of one in the URL."`
	CAFile   string        `yaml:"ca_file" setting:"path" doc:"PEM certificates to trust in place of the system's."`
	CertFile string        `yaml:"cert_file" setting:"path" doc:"A PEM client certificate to present."`
	KeyFile  string        `yaml:"key_file" setting:"path" doc:"The client certificate's PEM key, if cert_file does not hold it."`
	Insecure bool          `yaml:"insecure" doc:"Lets a password go unencrypted beyond loopback. Certificates are still verified."`
	Timeout  time.Duration `yaml:"timeout" default:"30s" doc:"How long the far end may stay silent while connecting, answering or transferring."`

	// Pool is set by the hub if these are the settings of a named connection.
	Pool *Pool `yaml:"-"`
}

// Endpoint returns s, so that a struct which embeds Settings can hand them over.
func (s *Settings) Endpoint() *Settings { return s }

// Validate reports a setting that cannot work.
func (s *Settings) Validate() error {
	_, err := s.Targets()
	return err
}

// Targets returns one Target for each URL, in order. It reads the certificate files.
func (s *Settings) Targets() ([]*Target, error) {
	key, urls := "urls", s.URLs
	switch {
	case s.URL != "" && len(urls) > 0:
		return nil, errors.New("urls: give url or urls, not both")
	case s.URL != "":
		key, urls = "url", []string{s.URL}
	case len(urls) == 0:
		return nil, errors.New("url: is required")
	}
	if s.Timeout < 0 {
		return nil, errors.New("timeout: must not be negative")
	}
	trust, err := s.tlsConfig()
	if err != nil {
		return nil, err
	}
	targets := make([]*Target, len(urls))
	for i, text := range urls {
		u, err := Parse(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
		password, _ := u.User.Password()
		t := &Target{
			received: new(atomic.Uint64),
			URL:      u,
			User:     cmp.Or(s.User, u.User.Username()),
			Password: cmp.Or(s.Password, password),
			Insecure: s.Insecure,
			Timeout:  cmp.Or(s.Timeout, defaultTimeout),
			TLS:      trust.Clone(),
			Pool:     s.Pool,
		}
		u.User = nil
		t.TLS.ServerName = u.Hostname()
		targets[i] = t
	}
	return targets, nil
}

func (s *Settings) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if s.CAFile != "" {
		pem, err := readPEM(s.CAFile)
		if err != nil {
			return nil, fmt.Errorf("ca_file: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("ca_file: %s holds no PEM certificate", s.CAFile)
		}
	}
	if s.CertFile == "" {
		if s.KeyFile != "" {
			return nil, errors.New("key_file: needs cert_file")
		}
		return config, nil
	}
	chain, err := readPEM(s.CertFile)
	if err != nil {
		return nil, fmt.Errorf("cert_file: %w", err)
	}
	key, err := readPEM(cmp.Or(s.KeyFile, s.CertFile))
	if err != nil {
		return nil, fmt.Errorf("key_file: %w", err)
	}
	cert, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, fmt.Errorf("cert_file: %w", err)
	}
	config.Certificates = []tls.Certificate{cert}
	return config, nil
}

// readPEM drops the byte order mark that Windows editors add, which would hide the first block.
func readPEM(file string) ([]byte, error) {
	pem, err := os.ReadFile(file)
	return bytes.TrimPrefix(pem, []byte("\uFEFF")), err
}

// Parse reads a flow's URL. Its errors repeat no part of the text, which may
// hold a password. A URL may lack a host, as a local one does; see Target.NeedHost.
func Parse(text string) (*url.URL, error) {
	const escape = "write / ? # % and spaces in a user or password as %XX, or use the user and password settings"
	u, err := url.Parse(text)
	switch {
	case err != nil, strayLogin(u):
		return nil, errors.New("is not a valid URL; check its host and port, and " + escape)
	case u.Scheme == "":
		return nil, errors.New("has no scheme, as in file:inbox or https://example.org")
	case u.Host == "" && u.Scheme != "file" && u.User != nil:
		return nil, errors.New("has no host")
	}
	return u, nil
}

// strayLogin reports a login that did not parse as one, for want of the two slashes.
func strayLogin(u *url.URL) bool {
	return u.Scheme != "file" && strings.Contains(u.Opaque, "@")
}

// Redact returns a URL that is fit for a log or the API: no password, and no
// query, where tokens are often put.
func Redact(text string) string {
	u, err := url.Parse(text)
	if err != nil || strayLogin(u) {
		scheme, _, _ := strings.Cut(text, ":")
		return scheme + ":..."
	}
	if _, hasPassword := u.User.Password(); u.Scheme == "nats" && !hasPassword {
		u.User = nil // as in nats://TOKEN@HOST
	} else if u.User != nil {
		u.User = url.User(u.User.Username())
	}
	u.RawQuery, u.Fragment = "", ""
	return u.String()
}
