// Package mailboxtest has what the tests of the mail sources share. It is not API.
package mailboxtest

import (
	"net"
	"sync"
	"testing"
)

// Unreadable is a mail whose parts cannot be found.
const Unreadable = "Subject: broken\r\nContent-Type: multipart/mixed; boundary=a\r\n\r\n--b\r\n\r\nlost\r\n--b--\r\n"

// Encrypted is a mail whose files only its recipient can see.
const Encrypted = "Subject: encrypted\r\nContent-Type: application/pkcs7-mime; smime-type=enveloped-data; name=smime.p7m\r\n" +
	"Content-Transfer-Encoding: base64\r\n\r\nMIAGCSqGSIb3DQEHA6CA\r\n"

// Invoice returns a mail that is a PDF file.
func Invoice(subject string) string {
	return "Subject: " + subject + "\r\nContent-Type: application/pdf; name=7.pdf\r\n\r\n%PDF-1.4\r\n"
}

// Mail returns a plain mail.
func Mail(subject, text string) string {
	return "From: a@example.org\r\nTo: b@example.org\r\nSubject: " + subject + "\r\n\r\n" + text + "\r\n"
}

// A Listener is a loopback port whose connections a test can cut.
type Listener struct {
	net.Listener

	mu     sync.Mutex
	down   bool
	budget int // bytes until a cut; zero for none
	conns  []net.Conn
}

// Listen opens a port until the test ends.
func Listen(t testing.TB) *Listener {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	l := &Listener{Listener: socket}
	t.Cleanup(func() {
		_ = socket.Close()
		l.SetDown(true)
	})
	return l
}

// Accept implements net.Listener.
func (l *Listener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		l.mu.Lock()
		down := l.down
		l.conns = append(l.conns, conn)
		l.mu.Unlock()
		if !down {
			return &metered{conn, l}, nil
		}
		_ = conn.Close()
	}
}

// Accepted returns how many connections there have been.
func (l *Listener) Accepted() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.conns)
}

// SetDown drops every connection, now and as it comes, or serves again.
func (l *Listener) SetDown(down bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = down
	if down {
		for _, conn := range l.conns {
			_ = conn.Close()
		}
	}
}

// CutAfter cuts one connection, once n more bytes have gone towards a client.
func (l *Listener) CutAfter(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.budget = n
}

type metered struct {
	net.Conn
	listener *Listener
}

func (m *metered) Write(p []byte) (int, error) {
	l := m.listener
	l.mu.Lock()
	left := l.budget
	l.budget = max(left-len(p), 0)
	l.mu.Unlock()
	if left == 0 || left > len(p) {
		return m.Conn.Write(p)
	}
	n, _ := m.Conn.Write(p[:left])
	_ = m.Close()
	return n, net.ErrClosed
}
