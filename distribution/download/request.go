package download

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/distribution/internal/folder"
	"github.com/sluicemq/sluice/endpoint"
)

// A request is what a message asks for.
type request struct {
	// target names the file's folder, and source the file, without secrets.
	target       *endpoint.Target
	source, name string
	ownLogin     bool
	// size is the crc property, which in Joram is a length, or -1.
	size int64
}

func (s *sink) parse(m *message.Message) (*request, error) {
	property, ok := m.Properties.Get("url")
	if !ok {
		return nil, errors.New(`the message has no property "url"`)
	}
	text := property.String()
	if at := strings.LastIndex(text, ";type="); at >= 0 && at == len(text)-len(";type=i") {
		text = text[:at] // the transfer is always binary
	}
	u, err := endpoint.Parse(text)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the url property %w", err)
	case u.Scheme != "ftp" && u.Scheme != "ftps":
		return nil, errors.New("the url property is not an ftp: or ftps: URL")
	case !s.allows(u):
		return nil, fmt.Errorf("%.300q is not among the flow's hosts", u.Host)
	case u.RawQuery != "" || u.Fragment != "":
		return nil, errors.New("the url property holds ? or #; in a file's name write them as %3F and %23")
	}
	target := s.target(u)
	r := &request{target: target, ownLogin: u.User != nil, size: -1}
	if r.ownLogin {
		target.User = u.User.Username()
		target.Password, _ = u.User.Password()
	}
	if strings.ContainsFunc(target.User+target.Password+u.Path, unicode.IsControl) {
		return nil, errors.New("the url property holds a control character")
	}
	u.User = nil
	r.source = u.String()
	u.Path, r.name = path.Split(u.Path)
	if err := folder.CheckName(r.name); err != nil {
		return nil, fmt.Errorf("the url property names no file: %w", err)
	}
	if crc, ok := m.Properties.Get("crc"); ok {
		r.size, err = strconv.ParseInt(crc.String(), 10, 64)
		if err != nil || r.size < -1 {
			return nil, fmt.Errorf("the crc property is %.40q, and must be the file's length in bytes", crc)
		}
	}
	return r, nil
}

func (s *sink) allows(u *url.URL) bool {
	standard := u.Port() == "" || u.Port() == "21" || u.Port() == "990" && u.Scheme == "ftps"
	port := cmp.Or(u.Port(), map[string]string{"ftp": "21", "ftps": "990"}[u.Scheme])
	return slices.ContainsFunc(s.config.Hosts, func(host string) bool {
		allowed := url.URL{Host: host}
		return strings.EqualFold(allowed.Hostname(), u.Hostname()) && (allowed.Port() == port || allowed.Port() == "" && standard)
	})
}
