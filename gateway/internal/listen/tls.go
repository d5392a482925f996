package listen

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
)

// TLS is a listener's certificate, and what it asks of clients.
type TLS struct {
	CertFile     string `yaml:"cert_file" setting:"required,path" doc:"The PEM certificate, followed by its chain. It is read again whenever it changes."`
	KeyFile      string `yaml:"key_file" setting:"path" doc:"The certificate's PEM key, if cert_file does not hold it."`
	ClientCAFile string `yaml:"client_ca_file" setting:"path" doc:"PEM authorities whose client certificates are accepted; without it none is asked for."`
	ClientCert   string `yaml:"client_cert" enum:"required,optional" doc:"Whether a client must present a certificate; the default is required when client_ca_file is set."`
	MinVersion   string `yaml:"min_version" enum:"1.2,1.3" default:"1.2" doc:"The oldest TLS version that is accepted."`
}

// Validate reports a setting that cannot work. It reads the files.
func (t *TLS) Validate() error {
	if t.ClientCert != "" && t.ClientCAFile == "" {
		return errors.New("client_cert: needs client_ca_file")
	}
	_, err := t.load()
	return err
}

func (t *TLS) load() (*tls.Config, error) {
	certPEM, err := os.ReadFile(t.CertFile)
	if err != nil {
		return nil, fmt.Errorf("cert_file: %w", err)
	}
	keyPEM, err := os.ReadFile(cmp.Or(t.KeyFile, t.CertFile))
	if err != nil {
		return nil, fmt.Errorf("key_file: %w", err)
	}
	cert, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return nil, fmt.Errorf("cert_file: it and key_file must be a PEM certificate and its unencrypted key (%w)", err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{cert}, MinVersion: tls.VersionTLS12}
	if t.MinVersion == "1.3" {
		config.MinVersion = tls.VersionTLS13
	}
	if t.ClientCAFile == "" {
		return config, nil
	}
	caPEM, err := os.ReadFile(t.ClientCAFile)
	if err != nil {
		return nil, fmt.Errorf("client_ca_file: %w", err)
	}
	config.ClientCAs, config.ClientAuth = x509.NewCertPool(), tls.RequireAndVerifyClientCert
	if !config.ClientCAs.AppendCertsFromPEM(caPEM) {
		return nil, fmt.Errorf("client_ca_file: %s holds no PEM certificate", t.ClientCAFile)
	}
	if t.ClientCert == "optional" {
		config.ClientAuth = tls.VerifyClientCertIfGiven
	}
	return config, nil
}

// certificates follows a listener's files as they are renewed.
type certificates struct {
	settings TLS

	mu     sync.Mutex
	seen   [3]fileStamp
	config *tls.Config
}

type fileStamp struct{ modified, size int64 }

func newCertificates(settings TLS) (c *certificates, err error) {
	c = &certificates{settings: settings}
	c.seen = c.stamps()
	c.config, err = settings.load()
	return c, err
}

func (c *certificates) stamps() (stamps [3]fileStamp) {
	for i, name := range []string{c.settings.CertFile, c.settings.KeyFile, c.settings.ClientCAFile} {
		if info, err := os.Stat(name); err == nil {
			stamps[i] = fileStamp{info.ModTime().UnixNano(), info.Size()}
		}
	}
	return stamps
}

// current looks at the files on each handshake, which costs far more than the
// look. While they are half replaced it keeps the last good pair.
func (c *certificates) current(log *slog.Logger) *tls.Config {
	c.mu.Lock()
	defer c.mu.Unlock()
	if stamps := c.stamps(); stamps != c.seen {
		c.seen = stamps
		if config, err := c.settings.load(); err != nil {
			log.Warn("the changed certificate cannot be used; keeping the previous one", "error", err)
		} else {
			c.config = config
			log.Info("certificate renewed", "file", c.settings.CertFile, "expires", config.Certificates[0].Leaf.NotAfter)
		}
	}
	return c.config
}

// SpeaksTLS reports whether the listener speaks nothing else.
func (l *Listener) SpeaksTLS() bool { return l.Policy().certs != nil }

// Certificate returns the one that a client would now be shown, or nil.
func (l *Listener) Certificate() *x509.Certificate {
	p := l.Policy()
	if certs := cmp.Or(p.certs, p.startTLS); certs != nil {
		return certs.current(l.log).Certificates[0].Leaf
	}
	return nil
}
