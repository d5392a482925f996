package remotetest

import (
	"bytes"
	"encoding/binary"
	"io"
	"sync"

	"golang.org/x/crypto/ssh"
)

// The statuses with which an SFTP server refuses a request.
const (
	NoSuchFile  = 2
	Denied      = 3
	Failure     = 4
	BadMessage  = 5
	Unsupported = 8
)

// SFTPOptions choose among the ways in which real servers differ.
type SFTPOptions struct {
	// Refuse sees each request before the server does, and answers it with the status
	// that it returns, unless that is 0. The request is named as by OpenSSH's
	// sftp-server -Q. The name is the new one in a rename, and that of the file last
	// opened in a request on a handle.
	Refuse func(request, name string) uint32
	// MaxRead, if not 0, is the most that one read gives.
	MaxRead uint32
}

var requestNames = map[byte]string{
	3: "open", 4: "close", 5: "read", 6: "write", 7: "lstat", 8: "fstat", 11: "opendir", 13: "remove", 14: "mkdir", 16: "realpath", 17: "stat", 18: "rename",
}

// An sftpFilter stands between the channel and the library's server.
type sftpFilter struct {
	SFTPOptions
	channel ssh.Channel
	opened  string
	request bytes.Reader // what the server has yet to read of the last one
	answer  []byte       // what it has written of the next one
	sending sync.Mutex
}

func (f *sftpFilter) Read(p []byte) (int, error) {
	for f.request.Len() == 0 {
		packet := make([]byte, 4)
		if _, err := io.ReadFull(f.channel, packet); err != nil {
			return 0, err
		}
		packet = append(packet, make([]byte, binary.BigEndian.Uint32(packet))...)
		if _, err := io.ReadFull(f.channel, packet[4:]); err != nil {
			return 0, err
		}
		status := f.inspect(packet[4], packet[9:])
		if status == 0 {
			f.request.Reset(packet)
			continue
		}
		const statusPacket, emptyTexts = 101, 8
		answer := binary.BigEndian.AppendUint32(append([]byte{0, 0, 0, 17, statusPacket}, packet[5:9]...), status)
		if err := f.send(append(answer, make([]byte, emptyTexts)...)); err != nil {
			return 0, err
		}
	}
	return f.request.Read(p)
}

// inspect gets a request's type and what follows its id, which it may change.
func (f *sftpFilter) inspect(kind byte, fields []byte) (status uint32) {
	next := func() string {
		end := 4 + binary.BigEndian.Uint32(fields)
		text := string(fields[4:end])
		fields = fields[end:]
		return text
	}
	const extended = 200
	request := requestNames[kind]
	if kind == extended {
		if name := next(); name == "posix-rename@openssh.com" {
			request = "posix-rename"
		}
	}
	if request == "" {
		return 0
	}
	name := next()
	switch request {
	case "open":
		f.opened = name
	case "rename", "posix-rename":
		name = next()
	case "close", "read", "write", "fstat":
		name = f.opened
	}
	if request == "read" && f.MaxRead > 0 {
		length := fields[8:]
		binary.BigEndian.PutUint32(length, min(binary.BigEndian.Uint32(length), f.MaxRead))
	}
	if f.Refuse == nil {
		return 0
	}
	return f.Refuse(request, name)
}

// Write gathers a whole packet, so that no refusal is sent in the midst of one.
func (f *sftpFilter) Write(p []byte) (int, error) {
	f.answer = append(f.answer, p...)
	if len(f.answer) < 4 || len(f.answer) < 4+int(binary.BigEndian.Uint32(f.answer)) {
		return len(p), nil
	}
	packet := f.answer
	f.answer = nil
	return len(p), f.send(packet)
}

func (f *sftpFilter) send(packet []byte) error {
	f.sending.Lock()
	defer f.sending.Unlock()
	_, err := f.channel.Write(packet)
	return err
}

func (f *sftpFilter) Close() error { return f.channel.Close() }
