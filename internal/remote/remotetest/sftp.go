package remotetest

import (
	"crypto/ed25519"
	"errors"
	"net"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"
)

// SFTP starts an SFTP server whose login folder is Dir.
func SFTP(t testing.TB) *Server {
	t.Helper()
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	signer, err := ssh.NewSignerFromKey(private)
	if err != nil {
		t.Fatal(err)
	}
	config := &ssh.ServerConfig{PasswordCallback: func(c ssh.ConnMetadata, password []byte) (*ssh.Permissions, error) {
		if c.User() != User || string(password) != Password {
			return nil, errors.New("wrong login")
		}
		return &ssh.Permissions{}, nil
	}}
	config.AddHostKey(signer)

	s := listen(t)
	s.URL = (&url.URL{Scheme: "sftp", Host: s.listener.Addr().String(), Path: filepath.ToSlash(s.Dir)}).String()
	s.HostKey = strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey())))
	s.serve(func(conn net.Conn) {
		_, channels, requests, err := ssh.NewServerConn(cuttable{conn, s}, config)
		if err != nil {
			return
		}
		s.running.Go(func() { ssh.DiscardRequests(requests) })
		for offer := range channels {
			s.sftpSession(offer)
		}
	})
	return s
}

func (s *Server) sftpSession(offer ssh.NewChannel) {
	channel, requests, err := offer.Accept()
	if err != nil {
		return
	}
	s.running.Go(func() {
		for request := range requests {
			_ = request.Reply(request.Type == "subsystem", nil)
		}
	})
	if server, err := sftp.NewServer(channel, sftp.WithServerWorkingDirectory(s.Dir)); err == nil {
		_ = server.Serve()
	}
	_ = channel.Close()
}
