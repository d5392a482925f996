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
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/sluicemq/sluice/endpoint"
)

// dataGrace is how long data may lag behind a reply that says that all has been sent.
const dataGrace = 2 * time.Second

// dialData opens a data connection, by PASV if EPSV leads nowhere.
func (c *ftpConn) dialData(ctx context.Context) (*endpoint.Conn, error) {
	if !c.skipEPSV {
		if data, err := c.dialPassive(ctx, "EPSV"); err == nil {
			return data, nil
		}
	}
	data, err := c.dialPassive(ctx, "PASV")
	if err != nil {
		// Not wrapped: a refusal here is no refusal of the file.
		return nil, fmt.Errorf("opening a data connection: %v", err)
	}
	c.skipEPSV = true
	return data, nil
}

// dialPassive ignores the host in the reply, which is wrong behind NAT and could be anyone's.
func (c *ftpConn) dialPassive(ctx context.Context, verb string) (*endpoint.Conn, error) {
	text, err := c.command(verb, "")
	if err != nil {
		return nil, err
	}
	port, err := parsePassivePort(text)
	if err != nil {
		return nil, err
	}
	host, _, err := net.SplitHostPort(c.socket.RemoteAddr().String())
	if err != nil {
		return nil, err
	}
	return c.target.Dial(ctx, net.JoinHostPort(host, strconv.Itoa(port)))
}

// transfer sends a command that moves data, and calls move once the server has
// agreed. complete tells move that the server has already reported the end.
func (c *ftpConn) transfer(ctx context.Context, verb, argument string, move func(data net.Conn, socket *endpoint.Conn, complete bool) error) error {
	if err := checkArgument(argument); err != nil {
		return err
	}
	if c.needsPRET {
		if _, err := c.ask("PRET", strings.TrimSuffix(verb+" "+argument, " ")); err != nil {
			return err
		}
	}
	socket, err := c.dialData(ctx)
	if err != nil {
		return err
	}
	defer socket.Close()
	defer socket.Use(ctx)()
	reply, err := c.ask(verb, argument)
	if err != nil {
		return err
	} else if reply.Code >= 300 {
		return ftpRefusal(reply, verb, argument)
	}
	data, complete := net.Conn(socket), reply.Code >= 200
	if c.tls != nil {
		data = tls.Client(socket, c.tls)
	}
	err = move(data, socket, complete)
	_ = data.Close()
	if complete {
		return err
	}
	// A cut transfer looks like a whole one; only this reply tells.
	text, outcome := c.finalReply(argument)
	if strings.Contains(text, "failed to open directory") { // vsftpd says so with 226
		outcome = &Refusal{Err: fmt.Errorf("the server says %q", text), Cause: fs.ErrPermission}
	}
	c.transferred = true
	return errors.Join(err, outcome)
}

func (c *ftpConn) download(ctx context.Context, verb, argument string, w io.Writer) error {
	return c.transfer(ctx, verb, argument, func(data net.Conn, socket *endpoint.Conn, complete bool) error {
		// A server with nothing to send may leave the data connection unanswered,
		// or close it with no handshake.
		waiting := func() bool { return true }
		if complete {
			waiting = time.AfterFunc(dataGrace, func() { _ = socket.Close() }).Stop
		}
		content := bufio.NewReader(data)
		_, err := content.Peek(1)
		switch gaveUp := !waiting(); {
		case err == nil:
			_, err = content.WriteTo(w)
		case gaveUp, errors.Is(err, io.EOF), resetBeforeHandshake(data, err):
			err = nil
		}
		return err
	})
}

func resetBeforeHandshake(data net.Conn, err error) bool {
	secure, isTLS := data.(*tls.Conn)
	return isTLS && !secure.ConnectionState().HandshakeComplete && (errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE))
}

func (c *ftpConn) upload(ctx context.Context, name string, r io.Reader) error {
	return c.transfer(ctx, "STOR", name, func(data net.Conn, socket *endpoint.Conn, complete bool) error {
		if complete {
			return errors.New("the server reported the end of an upload that had not begun")
		}
		secure, isTLS := data.(*tls.Conn)
		if isTLS {
			if err := secure.Handshake(); err != nil { // which an empty file would not cause
				return err
			}
		}
		if _, err := io.Copy(data, r); err != nil {
			// With no close_notify, a server that checks for it knows that the file is not whole.
			_ = socket.Close()
			return err
		}
		// The server ends the upload first. Closing a socket on which session tickets
		// lie unread resets it, and the server loses the end of the file.
		if isTLS && secure.CloseWrite() == nil {
			if tcp, ok := socket.Conn.(interface{ CloseWrite() error }); ok {
				_ = tcp.CloseWrite()
			}
			_, _ = io.Copy(io.Discard, secure)
		}
		return nil
	})
}
