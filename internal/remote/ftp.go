package remote

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/textproto"
	"path"
	"strings"

	"github.com/jlaffaye/ftp"

	"github.com/sluicemq/sluice/endpoint"
	"github.com/sluicemq/sluice/internal/replies"
)

// The FTP and SFTP libraries read a reply and a listing of any length into memory.
const (
	maxReply = 1 << 20
	// maxListing is room for about a million files in one folder.
	maxListing = 128 << 20
)

// FTPSettings are the keys that FTP sources and sinks share.
type FTPSettings struct {
	TLS string `yaml:"tls" enum:"auto,explicit,implicit,off" default:"auto" doc:"With auto, ftp: uses AUTH TLS if the server has it, and ftps: is implicit or, if the server greets in clear, explicit; explicit insists on AUTH TLS."`
	// Some firewalls pass only the data ports that they see in a PASV reply.
	DisableEPSV bool `yaml:"disable_epsv" doc:"Uses PASV only, for a firewall that does not understand EPSV."`
}

type ftpFS struct {
	target  *endpoint.Target
	conn    *ftp.ServerConn
	control *endpoint.Conn
	root    string
	times   map[string]map[string]exactTime // by folder, then name

	// data opens a data connection for the operation under way.
	data func(address string) (net.Conn, error)
	tls  *tls.Config // nil in clear
}

// DialFTP connects and logs in, as anonymous if the target has no user. As in
// RFC 1738 the URL's path starts at the login folder, or at the root if it
// begins with two slashes. The folder need not exist.
func DialFTP(ctx context.Context, t *endpoint.Target, s FTPSettings) (FS, error) {
	mode := s.TLS
	switch secure := t.URL.Scheme == "ftps"; {
	case secure && mode == "off":
		return nil, errors.New("tls: off contradicts ftps:; use an ftp: URL")
	case mode != "" && mode != "auto":
	case secure && t.URL.Port() == "21":
		mode = "explicit"
	case secure:
		mode = "implicit"
	default:
		mode = "auto"
	}
	f := &ftpFS{target: t, times: map[string]map[string]exactTime{}}
	err := f.connect(ctx, mode, s)
	switch {
	case mode == "auto" && replyCode(err) >= 500:
		err = f.connect(ctx, "off", s)
	case mode == "implicit" && s.TLS != mode && errors.As(err, new(tls.RecordHeaderError)):
		// Providers call both kinds FTPS. This one has greeted in clear.
		err = f.connect(ctx, "explicit", s)
	}
	if err != nil {
		return nil, fmt.Errorf("connecting to %s: %w", t.URL.Host, err)
	}
	if err := f.login(ctx); err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

func (f *ftpFS) connect(ctx context.Context, mode string, s FTPSettings) (err error) {
	address := f.target.Address("21")
	if mode == "implicit" {
		address = f.target.Address("990")
	}
	if f.control, err = f.target.Dial(ctx, address); err != nil {
		return err
	}
	defer f.control.Use(ctx)()

	// Many servers want each data connection to resume the control connection's session.
	f.tls = f.target.TLS.Clone()
	f.tls.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	first := replies.Bound(f.control, maxReply)
	options := []ftp.DialOption{
		ftp.DialWithDisabledEPSV(s.DisableEPSV),
		// The library ignores the host in a PASV reply, which is wrong behind NAT.
		ftp.DialWithDialFunc(func(_, address string) (net.Conn, error) {
			if conn := first; conn != nil {
				first = nil
				return conn, nil
			}
			return f.data(address)
		}),
	}
	switch mode {
	case "off":
		f.tls = nil
	case "implicit":
		first = tls.Client(first, f.tls)
		options = append(options, ftp.DialWithTLS(f.tls))
	default:
		options = append(options, ftp.DialWithExplicitTLS(f.tls))
	}
	f.conn, err = ftp.Dial(address, options...)
	if errors.As(err, new(tls.RecordHeaderError)) {
		return fmt.Errorf("%w; if the server uses AUTH TLS, set tls: explicit", err)
	}
	return err
}

func (f *ftpFS) login(ctx context.Context) error {
	defer f.control.Use(ctx)()
	t := f.target
	user, password := t.User, t.Password
	if password != "" && f.tls == nil {
		if err := t.AllowCleartext(); err != nil {
			return err
		}
	}
	if user == "" {
		user, password = "anonymous", "anonymous@"
	}
	if err := f.conn.Login(user, password); err != nil {
		if reply, refused := errors.AsType[*textproto.Error](err); refused {
			reply.Msg = replies.Hide(reply.Msg, t.Password)
			return fmt.Errorf("%s refused the login of %s: %w; check user and password", t.URL.Host, user, err)
		}
		return fmt.Errorf("logging in to %s: %w", t.URL.Host, err)
	}
	f.root = strings.TrimPrefix(t.URL.Path, "/")
	if !path.IsAbs(f.root) {
		home, err := f.conn.CurrentDir()
		if err != nil {
			return fmt.Errorf("asking %s for the login folder: %w", t.URL.Host, err)
		}
		f.root = path.Join(home, f.root)
	}
	return nil
}

// do runs one operation, on connections that close if ctx ends.
func (f *ftpFS) do(ctx context.Context, verb, name string, op func(abs string) error) error {
	defer f.control.Use(ctx)()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	f.data = func(address string) (net.Conn, error) {
		conn, err := f.target.Dial(ctx, address)
		if err != nil {
			return nil, err
		}
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		if f.tls == nil {
			return conn, nil
		}
		// The handshake waits for the first read: servers start it only after the command.
		return &secureData{Conn: tls.Client(conn, f.tls), raw: conn}, nil
	}
	err := op(f.Abs(name))
	if err == nil {
		return nil
	}
	code := replyCode(err)
	err = fmt.Errorf("%s %q: %w", verb, name, err)
	switch {
	case errors.Is(err, ftp.ErrInvalidCommand):
		return &Refusal{Err: err}
	case code == ftp.StatusNotAvailable, code == ftp.StatusCanNotOpenDataConnection, code == ftp.StatusTransfertAborted,
		code == ftp.StatusNotLoggedIn, code == 522, code < 400: // 522: the data connection's TLS failed
		return err
	}
	return &Refusal{Err: err, Temporary: code < 500 || code == ftp.StatusExceededStorage}
}

// secureData is a data connection under TLS.
type secureData struct {
	*tls.Conn
	raw  *endpoint.Conn
	read bool
}

func (d *secureData) Read(p []byte) (int, error) {
	d.read = true
	return d.Conn.Read(p)
}

// Close lets the server end an upload first. Closing a socket on which session
// tickets lie unread resets it, and the server loses the end of the file. The
// reply on the control connection says how the upload went.
func (d *secureData) Close() error {
	if !d.read && d.ConnectionState().HandshakeComplete && d.CloseWrite() == nil {
		if tcp, ok := d.raw.Conn.(interface{ CloseWrite() error }); ok {
			_ = tcp.CloseWrite()
		}
		_, _ = io.Copy(io.Discard, d.Conn)
	}
	_ = d.Conn.Close()
	return nil
}

// replyCode returns the FTP reply that caused err, or 0.
func replyCode(err error) int {
	var reply *textproto.Error
	if errors.As(err, &reply) {
		return reply.Code
	}
	return 0
}

func (f *ftpFS) Abs(name string) string { return join(f.root, name) }

func join(root, name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(root, name)
}

func (f *ftpFS) Read(ctx context.Context, name string, w io.Writer) error {
	return f.do(ctx, "reading", name, func(abs string) error {
		response, err := f.conn.Retr(abs)
		if err != nil {
			return err
		}
		_, err = io.Copy(w, response)
		// A cut download reads as a clean end; only the closing reply tells.
		return errors.Join(err, response.Close())
	})
}

func (f *ftpFS) Write(ctx context.Context, name string, r io.Reader) error {
	return f.do(ctx, "writing", name, func(abs string) error { return f.conn.Stor(abs, r) })
}

func (f *ftpFS) Rename(ctx context.Context, from, to string) error {
	return f.do(ctx, "renaming", from, func(abs string) error {
		if strings.ContainsAny(to, "\r\n") {
			return ftp.ErrInvalidCommand
		}
		return f.conn.Rename(abs, f.Abs(to))
	})
}

func (f *ftpFS) Remove(ctx context.Context, name string) error {
	return f.do(ctx, "deleting", name, f.conn.Delete)
}

func (f *ftpFS) MkdirAll(ctx context.Context, dir string) error {
	return f.do(ctx, "creating", dir, f.mkdirAll)
}

func (f *ftpFS) mkdirAll(dir string) error {
	err := f.conn.ChangeDir(dir)
	if replyCode(err) < 500 || path.Dir(dir) == dir {
		return err
	}
	if err := f.mkdirAll(path.Dir(dir)); err != nil {
		return err
	}
	// Another connection may have made it meanwhile.
	if err = f.conn.MakeDir(dir); replyCode(err) >= 500 && f.conn.ChangeDir(dir) == nil {
		return nil
	}
	return err
}

func (f *ftpFS) Close() error { return f.conn.Quit() }
