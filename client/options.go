package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"strings"
	"time"

	wire "github.com/sluicemq/sluice/internal/wire/native"
)

// Options adjust a Client. The zero value has the defaults.
type Options struct {
	// Failover lists more URLs, to try in turn when one does not answer.
	Failover []string
	// User, Password and VHost take the place of those in the URLs. With no user,
	// the hub goes by the TLS certificate, or else takes its anonymous user.
	User, Password, VHost string
	// ClientID, if set, can be held by one client of the virtual host at a time.
	ClientID string
	// TLS is for sluices: URLs. By default the system's authorities are trusted.
	TLS *tls.Config
	// Dial opens the connection to HOST:PORT, in place of TCP. ErrClosed from it
	// says that the hub has gone for good.
	Dial func(ctx context.Context, address string) (net.Conn, error)

	// Timeout bounds each attempt to connect, and Close. The default is 30 seconds.
	Timeout time.Duration
	// Heartbeat is how often both sides show that they are alive. After three
	// silent intervals the connection counts as lost. The default is 10 seconds.
	Heartbeat time.Duration
	// NoReconnect ends the client when its connection is lost.
	NoReconnect bool
	// Ordered keeps a send from overtaking one that was refused. Any refusal but
	// ErrInvalid and ErrTooLarge then ends the connection instead, so the client
	// tries that send again until it is accepted. Receive on another client.
	Ordered bool

	// OnSend and OnReceive run in order on each message.
	OnSend    []SendInterceptor
	OnReceive []ReceiveInterceptor
	// Log is told of lost and restored connections. By default nothing is logged.
	Log *slog.Logger
}

// A SendInterceptor may change the headers and properties of a message, or give
// it another body, without touching the caller's. An error stops the send.
type SendInterceptor func(ctx context.Context, m *Message) error

// A ReceiveInterceptor may change a delivery before the program sees it. If it
// settles the delivery, the program does not see it. An error dead-letters the
// message with that text. A message that is only browsed is not intercepted.
type ReceiveInterceptor func(ctx context.Context, d *Delivery) error

func (o *Options) withDefaults() (filled Options) {
	if o != nil {
		filled = *o
	}
	filled.Timeout = cmp.Or(max(filled.Timeout, 0), 30*time.Second)
	filled.Heartbeat = max(cmp.Or(filled.Heartbeat, 10*time.Second), time.Second)
	if filled.Log == nil {
		filled.Log = slog.New(slog.DiscardHandler)
	}
	if filled.Dial == nil {
		filled.Dial = func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}
	}
	return filled
}

// An address is one URL, with the options applied.
type address struct {
	hostPort string
	tls      *tls.Config // nil without TLS
	login    wire.Login
}

// parse repeats no part of the text in its errors, since that may hold a
// password.
func (o *Options) parse(text string) (a address, err error) {
	u, err := url.Parse(text)
	switch {
	case err != nil, u.RawQuery != "", u.Fragment != "", strings.Contains(u.EscapedPath(), "@"):
		return a, errors.New("the hub's URL is not valid; check its port, and write / ? # % and spaces in a user or password as %XX")
	case u.Scheme != "sluice" && u.Scheme != "sluices", u.Hostname() == "":
		return a, fmt.Errorf("a hub's URL reads sluice://HOST:%s, or sluices://HOST:%[1]s for TLS", wire.DefaultPort)
	case u.Scheme == "sluices":
		a.tls = cmp.Or(o.TLS.Clone(), &tls.Config{})
		a.tls.ServerName = cmp.Or(a.tls.ServerName, u.Hostname())
	}
	password, _ := u.User.Password()
	a.hostPort = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), wire.DefaultPort))
	a.login = wire.Login{
		User: cmp.Or(o.User, u.User.Username()), Password: cmp.Or(o.Password, password),
		VHost: cmp.Or(o.VHost, strings.TrimPrefix(u.Path, "/")), ClientID: o.ClientID,
	}
	return a, nil
}
