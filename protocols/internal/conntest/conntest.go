// Package conntest makes the two ends of a connection for a listener's tests. It is not API.
package conntest

import (
	"net"
	"testing"
)

// Local is a connection that seems to come from this machine, so that guest may log in.
type Local struct{ net.Conn }

// RemoteAddr returns a loopback address.
func (Local) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv6loopback} }

// LocalAddr is that of the connection inside, or for a script that has none an address on loopback.
func (c Local) LocalAddr() net.Addr {
	if c.Conn == nil {
		return c.RemoteAddr()
	}
	return c.Conn.LocalAddr()
}

// Pipe returns a connection in memory, which a test on a fake clock needs.
func Pipe() (client, server net.Conn) {
	client, server = net.Pipe()
	return client, Local{server}
}

// TCP returns a connection over loopback.
func TCP(t testing.TB) (client, server net.Conn) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	client, err = net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	server, err = listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	return client, server
}
