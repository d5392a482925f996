package manage

import (
	"bufio"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"io"
	"os"

	"github.com/sluicemq/sluice/core/message"
)

// A spool keeps the messages of an import on disk until the whole file has been checked.
// They may be for an encrypted queue, so it encrypts them with a key that is only ever in memory.
type spool struct {
	file   *os.File
	key    cipher.Block
	writer *bufio.Writer
	count  int
	// bodies is their size, and size that of the spool.
	bodies, size int64
	head         []byte
}

// spooled precedes each message.
type spooled struct{ Line, Size int64 }

func newSpool(dir string) (*spool, error) {
	secret := make([]byte, 32)
	_, _ = rand.Read(secret) // it never fails
	key, err := aes.NewCipher(secret)
	if err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(dir, "import-*.tmp")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(file.Name()) // if the system allows this while it is open, a crash leaves nothing behind
	s := &spool{file: file, key: key}
	s.writer = bufio.NewWriterSize(cipher.StreamWriter{S: s.stream(), W: file}, 256<<10)
	return s, nil
}

// stream needs no nonce, since the key serves for one file that is written once.
func (s *spool) stream() cipher.Stream { return cipher.NewCTR(s.key, make([]byte, aes.BlockSize)) }

func (s *spool) close() {
	_ = s.file.Close()
	_ = os.Remove(s.file.Name())
}

func (s *spool) add(line int, m *message.Message) error {
	s.head = m.AppendHead(s.head[:0])
	size := int64(len(s.head) + len(m.Body))
	s.count, s.bodies, s.size = s.count+1, s.bodies+int64(len(m.Body)), s.size+size
	// The writer keeps its first error.
	_ = binary.Write(s.writer, binary.LittleEndian, spooled{int64(line), size})
	_, _ = s.writer.Write(s.head)
	_, err := s.writer.Write(m.Body)
	return err
}

func (s *spool) each(visit func(index, line int, m *message.Message) error) error {
	if err := s.writer.Flush(); err != nil {
		return err
	}
	if _, err := s.file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	reader := bufio.NewReaderSize(cipher.StreamReader{S: s.stream(), R: s.file}, 256<<10)
	var m message.Message
	for i := range s.count {
		var next spooled
		if err := binary.Read(reader, binary.LittleEndian, &next); err != nil {
			return err
		}
		data := make([]byte, next.Size)
		if _, err := io.ReadFull(reader, data); err != nil {
			return err
		}
		if err := m.Decode(data); err != nil {
			return err
		}
		if err := visit(i, int(next.Line), &m); err != nil {
			return err
		}
	}
	return nil
}
