package remotetest

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
)

// FTPOptions choose among the ways in which real servers differ.
type FTPOptions struct {
	// TLS is "", "explicit" or "implicit". Data connections must resume the session.
	TLS string
	// MLSD offers machine-readable listings.
	MLSD bool
	// NAT refuses EPSV, and answers PASV with an address where nothing listens.
	NAT bool
	// Garble makes LIST describe the names that contain it in an unknown format.
	Garble string
	// Endless makes listings go on until the client hangs up.
	Endless bool
	// Refuse, if it returns a reply such as "452 Disk full", answers a command with it.
	Refuse func(command, argument string) string
	// Rewrite, if not nil, sees the last reply to each command that was carried out, and returns the one to send.
	Rewrite func(command, argument, reply string) string
	// Describe, unless it returns "", gives a file's line in a listing or in the reply to MLST.
	Describe func(command string, info fs.FileInfo) string
	// BlockEPSV answers EPSV with a port that takes no connection, as behind some firewalls.
	BlockEPSV bool
	// Terse answers a listing of nothing with 226 alone, and resets the data connection.
	Terse bool
	// NoRenameOver refuses to rename a file to a name that is taken, as Windows does.
	NoRenameOver bool
}

// FTP starts an FTP server whose root is Dir.
func FTP(t testing.TB, options FTPOptions) *Server {
	t.Helper()
	s := listen(t)
	s.URL = "ftp://" + s.listener.Addr().String() + "/"
	var config *tls.Config
	if options.TLS != "" {
		config, s.CAFile = certificate(t)
	}
	if options.TLS == "implicit" {
		s.URL = "ftps" + s.URL[len("ftp"):]
	}
	s.serve(func(conn net.Conn) {
		session := &ftpSession{FTPOptions: options, server: s, config: config, conn: conn, dir: "/", unlisten: func() {}}
		session.run()
		session.unlisten()
	})
	return s
}

type ftpSession struct {
	FTPOptions
	server *Server
	config *tls.Config
	conn   net.Conn
	lines  *bufio.Scanner

	user, dir, renaming string
	loggedIn, protected bool
	passive             net.Listener
	unlisten            func()
}

const ftpTime = "20060102150405"

func (c *ftpSession) reply(text string) { _, _ = io.WriteString(c.conn, text+"\r\n") }

func (c *ftpSession) run() {
	if c.TLS == "implicit" {
		c.conn = tls.Server(c.conn, c.config)
	}
	c.lines = bufio.NewScanner(c.conn)
	c.reply("220 Ready")
	for c.lines.Scan() {
		command, argument, _ := strings.Cut(c.lines.Text(), " ")
		if c.Refuse != nil {
			if refusal := c.Refuse(command, argument); refusal != "" {
				c.reply(refusal)
				continue
			}
		}
		if command == "AUTH" && c.TLS == "explicit" {
			c.reply("234 Go ahead")
			c.conn = tls.Server(c.conn, c.config)
			c.lines = bufio.NewScanner(c.conn)
			continue
		}
		reply := c.answer(command, argument)
		if c.Rewrite != nil {
			reply = c.Rewrite(command, argument, reply)
		}
		c.reply(reply)
	}
}

func (c *ftpSession) answer(command, argument string) string {
	switch command {
	case "USER":
		c.user = argument
		return "331 Password, please"
	case "PASS":
		c.loggedIn = c.server.admits(c.user, argument)
		if c.loggedIn {
			return "230 Welcome"
		}
	}
	if !c.loggedIn {
		return "530 Login incorrect"
	}
	switch command {
	case "FEAT":
		if c.MLSD {
			return "211-Features\r\n MLST type*;size*;modify*;\r\n211 End"
		}
		return "211-Features\r\n MDTM\r\n SIZE\r\n211 End"
	case "TYPE", "PBSZ", "NOOP":
		return "200 OK"
	case "PROT":
		c.protected = true
		return "200 OK"
	case "PWD":
		return `257 "` + c.dir + `"`
	case "EPSV", "PASV":
		return c.listen(command)
	}
	if !path.IsAbs(argument) {
		argument = path.Join(c.dir, argument)
	}
	reply, err := c.onFile(command, path.Clean(argument))
	if err != nil {
		return "550 Failed"
	}
	return reply
}

func (c *ftpSession) listen(command string) string {
	if c.NAT && command == "EPSV" {
		return "500 Unknown command"
	}
	c.unlisten()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "425 No port"
	}
	c.passive, c.unlisten = listener, c.server.track(listener)
	port := listener.Addr().(*net.TCPAddr).Port
	switch {
	case command == "EPSV":
		if c.BlockEPSV {
			c.unlisten()
		}
		return fmt.Sprintf("229 Passive (|||%d|)", port)
	case c.NAT:
		return fmt.Sprintf("227 Passive (127,0,0,9,%d,%d)", port/256, port%256)
	}
	return fmt.Sprintf("227 Passive (127,0,0,1,%d,%d)", port/256, port%256)
}

func (c *ftpSession) onFile(command, name string) (string, error) {
	local := filepath.Join(c.server.Dir, filepath.FromSlash(name))
	switch command {
	case "MKD":
		return "257 Made", os.Mkdir(local, 0o750)
	case "RNTO":
		if _, err := os.Stat(local); err == nil && c.NoRenameOver {
			return "550 Cannot create a file when that file already exists.", nil
		}
		return "250 Renamed", os.Rename(c.renaming, local)
	case "STOR":
		file, err := os.Create(local)
		if err != nil {
			return "", err
		}
		return c.transfer(func(data net.Conn) error { _, err := io.Copy(file, data); return err }), file.Close()
	}
	info, err := os.Stat(local)
	if err != nil {
		return "", err
	}
	switch {
	case command == "RNFR":
		c.renaming = local
		return "350 To what?", nil
	case command == "MLST":
		return "250-Facts\r\n " + c.describe("MLST", info) + "\r\n250 End", nil
	case info.IsDir():
		return c.onFolder(command, name, local)
	case command == "SIZE":
		return fmt.Sprintf("213 %d", info.Size()), nil
	case command == "MDTM":
		return "213 " + info.ModTime().UTC().Format(ftpTime), nil
	case command == "DELE":
		return "250 Deleted", os.Remove(local)
	case command == "RETR":
		file, err := os.Open(local)
		if err != nil {
			return "", err
		}
		return c.transfer(func(data net.Conn) error { _, err := io.Copy(data, file); return err }), file.Close()
	}
	return "", errors.ErrUnsupported
}

func (c *ftpSession) onFolder(command, name, local string) (string, error) {
	switch command {
	case "CWD":
		c.dir = name
		return "250 OK", nil
	case "LIST", "NLST", "MLSD":
		entries, err := os.ReadDir(local)
		if err != nil {
			return "", err
		}
		if len(entries) == 0 && c.Terse {
			c.unlisten()
			return "226 Nothing to list", nil
		}
		var listing strings.Builder
		for _, entry := range entries {
			if info, err := entry.Info(); err == nil {
				listing.WriteString(c.describe(command, info) + "\r\n")
			}
		}
		return c.transfer(func(data net.Conn) error {
			_, err := io.WriteString(data, listing.String())
			for line := []byte(strings.Repeat("x", 32<<10) + "\r\n"); c.Endless && err == nil; {
				_, err = data.Write(line)
			}
			return err
		}), nil
	}
	return "", errors.ErrUnsupported
}

func (c *ftpSession) describe(command string, info fs.FileInfo) string {
	if c.Describe != nil {
		if line := c.Describe(command, info); line != "" {
			return line
		}
	}
	kind, when := "file", info.ModTime().UTC()
	if info.IsDir() {
		kind = "dir"
	}
	switch {
	case command == "NLST":
		return info.Name()
	case command == "MLSD", command == "MLST":
		return fmt.Sprintf("type=%s;size=%d;modify=%s; %s", kind, info.Size(), when.Format(ftpTime), info.Name())
	case c.Garble != "" && strings.Contains(info.Name(), c.Garble):
		return "?? " + info.Name()
	}
	return fmt.Sprintf("%s 1 ftp ftp %d %s %s", info.Mode(), info.Size(), when.Format("Jan _2 15:04"), info.Name())
}

func (c *ftpSession) transfer(move func(net.Conn) error) string {
	if c.passive == nil {
		return "425 Use PASV first"
	}
	c.reply("150 Opening")
	data, err := c.passive.Accept()
	if err != nil {
		return "425 No connection"
	}
	defer c.server.track(data)()
	if c.protected {
		secure := tls.Server(data, c.config)
		if err := secure.Handshake(); err != nil || !secure.ConnectionState().DidResume {
			return "522 Session reuse required"
		}
		data = secure
	}
	err = move(cuttable{data, c.server})
	_ = data.Close()
	if err != nil {
		return "426 Transfer aborted"
	}
	return "226 Done"
}
