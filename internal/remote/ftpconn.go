package remote

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/textproto"
	"strings"

	"github.com/sluicemq/sluice/endpoint"
	"github.com/sluicemq/sluice/internal/replies"
)

// An ftpConn is an FTP control connection. It is ours because jlaffaye/ftp takes
// only one code for success where servers send several, and drops the lines of a
// listing that it cannot parse.
type ftpConn struct {
	target *endpoint.Target
	socket *endpoint.Conn
	conn   net.Conn // the socket, bounded and perhaps under TLS
	lines  *bufio.Reader
	tls    *tls.Config // nil in clear

	skipEPSV, needsPRET bool
	transferred         bool // the last reply ended a transfer
}

// connect gets as far as the login. The mode is a value of FTPSettings.TLS.
func (c *ftpConn) connect(ctx context.Context, mode string) (err error) {
	address := c.target.Address("21")
	if mode == "implicit" {
		address = c.target.Address("990")
	}
	c.socket, err = c.target.Dial(ctx, address)
	if err != nil {
		return err
	}
	defer c.socket.Use(ctx)()
	c.tls = nil
	c.use(replies.LimitReplies(c.socket, maxReply))
	if mode == "implicit" {
		c.startTLS()
	}
	_, err = c.finalReply("")
	if err == nil && mode != "implicit" && mode != "off" {
		_, err = c.command("AUTH", "TLS")
		if err == nil {
			c.startTLS()
		}
	}
	if err != nil {
		_ = c.socket.Close()
	}
	if errors.As(err, new(tls.RecordHeaderError)) {
		return fmt.Errorf("%w; if the server uses AUTH TLS, set tls: explicit", err)
	}
	return err
}

func (c *ftpConn) use(conn net.Conn) { c.conn, c.lines = conn, bufio.NewReader(conn) }

func (c *ftpConn) startTLS() {
	// Many servers want each data connection to resume the control connection's session.
	c.tls = c.target.TLS.Clone()
	c.tls.ClientSessionCache = stickySessionCache{tls.NewLRUClientSessionCache(1)}
	c.use(tls.Client(c.conn, c.tls))
}

// stickySessionCache keeps the session when a handshake fails, as one does if the server
// closes a data connection on which it has nothing to send.
type stickySessionCache struct{ tls.ClientSessionCache }

func (c stickySessionCache) Put(key string, session *tls.ClientSessionState) {
	if session != nil {
		c.ClientSessionCache.Put(key, session)
	}
}

func checkArgument(argument string) error {
	if strings.ContainsAny(argument, "\r\n") {
		return &Refusal{Err: errors.New("no FTP command can hold a line break"), Cause: fs.ErrInvalid}
	}
	return nil
}

// ask sends a command and returns the first reply to it.
func (c *ftpConn) ask(verb, argument string) (*textproto.Error, error) {
	if err := checkArgument(argument); err != nil {
		return nil, err
	}
	if argument != "" {
		verb += " " + argument
	}
	if _, err := io.WriteString(c.conn, verb+"\r\n"); err != nil {
		return nil, err
	}
	reply, err := readReply(c.lines)
	// Some servers say twice that a transfer is complete.
	if err == nil && c.transferred && reply.Code == 226 {
		reply, err = readReply(c.lines)
	}
	c.transferred = false
	return reply, err
}

// command returns the text of a reply of any 2xx code. Another reply is the error.
func (c *ftpConn) command(verb, argument string) (string, error) {
	reply, err := c.ask(verb, argument)
	switch {
	case err != nil:
		return "", err
	case reply.Code < 200:
		return c.finalReply(argument)
	case reply.Code >= 300:
		return "", ftpRefusal(reply, verb, argument)
	}
	return reply.Msg, nil
}

// finalReply passes over preliminary replies, and returns what command would.
func (c *ftpConn) finalReply(argument string) (string, error) {
	for {
		reply, err := readReply(c.lines)
		switch {
		case err != nil:
			return "", err
		case reply.Code >= 300:
			return "", ftpRefusal(reply, "", argument)
		case reply.Code >= 200:
			return reply.Msg, nil
		}
	}
}

func (c *ftpConn) Close() error {
	_, _ = io.WriteString(c.conn, "QUIT\r\n")
	return c.conn.Close()
}
