package listen

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// Off, in place of an address, disables a listener.
const Off = "off"

// Settings describe one listener.
type Settings struct {
	Address        string    `yaml:"address" setting:"shorthand" doc:"HOST:PORT, or off. The host localhost is 127.0.0.1 and ::1, no host is every address, and port 0 picks a free port. The default is the protocol's usual port on localhost."`
	TLS            *TLS      `yaml:"tls" doc:"Makes the listener speak only TLS."`
	StartTLS       *TLS      `yaml:"starttls" doc:"For SMTP, in place of tls: the listener speaks in clear until a client asks for TLS."`
	Proxies        []Network `yaml:"proxies" doc:"Addresses or networks of load balancers, whose connections must start with a PROXY protocol header (version 1 or 2)."`
	MaxConnections int       `yaml:"max_connections" doc:"The most connections that this listener holds, in place of limits.connections."`
}

// Validate reports a setting that cannot work.
func (s *Settings) Validate() error {
	if s.MaxConnections < 0 {
		return errors.New("max_connections: must not be negative")
	}
	if s.TLS != nil && s.StartTLS != nil {
		return errors.New("starttls: give tls or starttls, not both")
	}
	if s.Address == "" || s.IsOff() {
		return nil
	}
	_, port, err := net.SplitHostPort(s.Address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return fmt.Errorf("address: expected off or HOST:PORT with a port up to 65535, such as 127.0.0.1:5672 or \"[::1]:5672\", not %q", s.Address)
	}
	return nil
}

// IsOff reports whether the listener is disabled. Tools that rewrite YAML turn
// the word off into false.
func (s *Settings) IsOff() bool {
	return strings.EqualFold(s.Address, Off) || strings.EqualFold(s.Address, "false")
}

// A Network is one IP address, or a range in CIDR form.
type Network struct{ netip.Prefix }

// UnmarshalText implements encoding.TextUnmarshaler.
func (n *Network) UnmarshalText(text []byte) (err error) {
	if ip, err := netip.ParseAddr(string(text)); err == nil {
		n.Prefix = netip.PrefixFrom(ip.Unmap(), ip.Unmap().BitLen())
		return nil
	}
	n.Prefix, err = netip.ParsePrefix(string(text))
	if err != nil {
		return fmt.Errorf("expected an IP address or a network such as 10.0.0.0/24, not %q", text)
	}
	return nil
}
