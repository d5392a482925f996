package remote

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/textproto"
	"path"
	"strings"

	"github.com/sluicemq/sluice/endpoint"
	"github.com/sluicemq/sluice/internal/replies"
)

// A reply and a listing are read into memory.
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
	ftpConn
	root  string
	times map[string]map[string]exactTime // by folder, then name

	// What the server has announced, and not refused since.
	hasMLSD, hasMDTM bool
	// statWorks says that the server has described a file. Until then, the last
	// files that were written and renamed are kept to try it on.
	statWorks        bool
	written, renamed string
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
	f := &ftpFS{ftpConn: ftpConn{target: t, skipEPSV: s.DisableEPSV}, times: map[string]map[string]exactTime{}}
	err := f.connect(ctx, mode)
	switch {
	case mode == "auto" && replyCode(err) >= 500:
		err = f.connect(ctx, "off")
	case mode == "implicit" && s.TLS != mode && errors.As(err, new(tls.RecordHeaderError)):
		// Providers call both kinds FTPS. This one has greeted in clear.
		err = f.connect(ctx, "explicit")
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

func (f *ftpFS) login(ctx context.Context) error {
	defer f.socket.Use(ctx)()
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
	_, err := f.command("USER", user)
	if replyCode(err) == 331 {
		_, err = f.command("PASS", password)
	}
	if reply, refused := errors.AsType[*textproto.Error](err); refused {
		reply.Msg = replies.Redact(reply.Msg, t.Password)
		return fmt.Errorf("%s refused the login of %s: %w; check user and password", t.URL.Host, user, err)
	}
	if err == nil {
		err = f.negotiate()
	}
	if err != nil {
		return fmt.Errorf("logging in to %s: %w", t.URL.Host, err)
	}
	f.root = strings.TrimPrefix(t.URL.Path, "/")
	if !path.IsAbs(f.root) {
		text, err := f.command("PWD", "")
		if err == nil {
			text, err = parsePWD(text)
		}
		if err != nil {
			return fmt.Errorf("asking %s for the login folder: %w", t.URL.Host, err)
		}
		f.root = path.Join(text, f.root)
	}
	return nil
}

// negotiate learns the server's features, and sets up transfers.
func (f *ftpFS) negotiate() error {
	text, err := f.command("FEAT", "")
	if err != nil && replyCode(err) == 0 {
		return err
	}
	features := parseFeatures(text)
	f.hasMLSD, f.hasMDTM, f.needsPRET = features["MLST"], features["MDTM"], features["PRET"]
	if _, err := f.command("TYPE", "I"); err != nil {
		return err
	}
	// Servers that speak nothing but UTF-8 refuse the option in many ways.
	if features["UTF8"] {
		if _, err := f.command("OPTS", "UTF8 ON"); err != nil && replyCode(err) == 0 {
			return err
		}
	}
	if f.tls == nil {
		return nil
	}
	if _, err := f.command("PBSZ", "0"); err != nil {
		return err
	}
	_, err = f.command("PROT", "P")
	return err
}

// do runs one operation, on a connection that closes if ctx ends.
func (f *ftpFS) do(ctx context.Context, verb, name string, op func(abs string) error) error {
	defer f.socket.Use(ctx)()
	if err := op(f.Abs(name)); err != nil {
		return fmt.Errorf("%s %q: %w", verb, name, err)
	}
	return nil
}

func (f *ftpFS) Abs(name string) string { return join(f.root, name) }

func (f *ftpFS) Read(ctx context.Context, name string, w io.Writer) error {
	return f.do(ctx, "reading", name, func(abs string) error { return f.download(ctx, "RETR", abs, w) })
}

func (f *ftpFS) Write(ctx context.Context, name string, r io.Reader) error {
	return f.do(ctx, "writing", name, func(abs string) error {
		f.written = abs
		return f.upload(ctx, abs, r)
	})
}

func (f *ftpFS) Rename(ctx context.Context, from, to string) error {
	return f.do(ctx, "renaming", from, func(abs string) error {
		if err := checkArgument(to); err != nil {
			return err
		}
		switch _, err := f.command("RNFR", abs); {
		case err == nil:
			return errors.New("the server did not ask for the new name")
		case replyCode(err) != 350:
			return err
		}
		f.renamed = f.Abs(to)
		_, err := f.command("RNTO", f.renamed)
		return err
	})
}

func (f *ftpFS) Remove(ctx context.Context, name string) error {
	return f.do(ctx, "deleting", name, func(abs string) error {
		_, err := f.command("DELE", abs)
		return err
	})
}

func (f *ftpFS) MkdirAll(ctx context.Context, dir string) error {
	return f.do(ctx, "creating", dir, f.mkdirAll)
}

func (f *ftpFS) changeDir(abs string) error {
	_, err := f.command("CWD", abs)
	return err
}

func (f *ftpFS) mkdirAll(dir string) error {
	err := f.changeDir(dir)
	if !Refused(err) || path.Dir(dir) == dir {
		return err
	}
	// A parent may be closed to this account and yet be there.
	parent := f.mkdirAll(path.Dir(dir))
	if parent != nil && (!Refused(parent) || errors.Is(parent, fs.ErrInvalid)) {
		return parent
	}
	// Another connection may have made it meanwhile.
	_, err = f.command("MKD", dir)
	if !Refused(err) {
		return err
	}
	if enterErr := f.changeDir(dir); enterErr == nil {
		return nil
	}
	return err
}
