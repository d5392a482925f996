package remotetest

import (
	"crypto/ed25519"
	"errors"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"
)

// SFTP starts an SFTP server whose login folder is Dir.
func SFTP(t testing.TB) *Server {
	t.Helper()
	return startSFTP(t, func(s *Server, channel ssh.Channel) {
		if server, err := sftp.NewServer(channel, sftp.WithServerWorkingDirectory(s.Dir)); err == nil {
			_ = server.Serve()
		}
	})
}

// QuirkySFTP is SFTP for a server that differs from the usual.
func QuirkySFTP(t testing.TB, options SFTPOptions) *Server {
	t.Helper()
	return startSFTP(t, func(s *Server, channel ssh.Channel) {
		if server, err := sftp.NewServer(&sftpFilter{SFTPOptions: options, channel: channel}, sftp.WithServerWorkingDirectory(s.Dir)); err == nil {
			_ = server.Serve()
		}
	})
}

// EndlessSFTP starts an SFTP server whose listings go on until the client hangs up.
func EndlessSFTP(t testing.TB) *Server {
	t.Helper()
	return startSFTP(t, func(s *Server, channel ssh.Channel) {
		if info, err := os.Stat(s.Dir); err == nil {
			_ = sftp.NewRequestServer(channel, sftp.Handlers{FileList: endless{info}}).Serve()
		}
	})
}

// endless is both a listing and each entry in it.
type endless struct{ fs.FileInfo }

func (endless) Name() string                                    { return strings.Repeat("x", 1000) }
func (e endless) Filelist(*sftp.Request) (sftp.ListerAt, error) { return e, nil }

func (e endless) ListAt(entries []fs.FileInfo, _ int64) (int, error) {
	for i := range entries {
		entries[i] = e
	}
	return len(entries), nil
}

func startSFTP(t testing.TB, serve func(*Server, ssh.Channel)) *Server {
	t.Helper()
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	signer, err := ssh.NewSignerFromKey(private)
	if err != nil {
		t.Fatal(err)
	}
	s := listen(t)
	config := &ssh.ServerConfig{PasswordCallback: func(c ssh.ConnMetadata, password []byte) (*ssh.Permissions, error) {
		if !s.admits(c.User(), string(password)) {
			return nil, errors.New("wrong login")
		}
		return &ssh.Permissions{}, nil
	}}
	config.AddHostKey(signer)

	s.URL = (&url.URL{Scheme: "sftp", Host: s.listener.Addr().String(), Path: filepath.ToSlash(s.Dir)}).String()
	s.HostKey = strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey())))
	s.serve(func(conn net.Conn) {
		_, channels, requests, err := ssh.NewServerConn(cuttable{conn, s}, config)
		if err != nil {
			return
		}
		s.running.Go(func() { ssh.DiscardRequests(requests) })
		for offer := range channels {
			s.sftpSession(offer, serve)
		}
	})
	return s
}

func (s *Server) sftpSession(offer ssh.NewChannel, serve func(*Server, ssh.Channel)) {
	channel, requests, err := offer.Accept()
	if err != nil {
		return
	}
	s.running.Go(func() {
		for request := range requests {
			_ = request.Reply(request.Type == "subsystem", nil)
		}
	})
	serve(s, channel)
	_ = channel.Close()
}
