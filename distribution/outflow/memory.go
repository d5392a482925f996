package outflow

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/core/message"
)

const (
	// progressLife is how long progress outlasts its last attempt. Nothing else
	// tells the flow that a message has expired or been deleted.
	progressLife = 30 * 24 * time.Hour

	identityKey    = "identity"
	statePrefix    = "state/"
	progressPrefix = "progress/"
)

// memory is what a flow keeps in the journal: a random identity, its sink's
// state, and the progress of messages that are partly delivered.
type memory struct {
	connect func() (*broker.Session, error)
	flowID  func() string

	// anyProgress spares most flows a look-up for each message.
	anyProgress atomic.Bool

	mu       sync.Mutex
	identity string
}

// KeyScope names the broker's keys in which the flow with that ID keeps its memory.
func KeyScope(id string) string { return "distribution/" + id }

func (m *memory) scope() string { return KeyScope(m.flowID()) }

// open returns the flow's identity, which is on disk.
func (m *memory) open(session *broker.Session) (string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.identity != "" {
		return m.identity, nil
	}
	keys, err := session.Keys(m.scope())
	if err != nil {
		return "", err
	}
	for key := range keys {
		if strings.HasPrefix(key, progressPrefix) {
			m.anyProgress.Store(true)
		}
	}
	identity := keys[identityKey]
	if identity == "" {
		identity = rand.Text()
	}
	if err := m.set(session, identityKey, identity); err != nil {
		return "", err
	}
	m.identity = identity
	return identity, nil
}

func (m *memory) set(session *broker.Session, key, value string) error {
	tx := session.Begin()
	defer tx.Rollback()
	if err := tx.Remember(m.scope(), key, value); err != nil {
		return err
	}
	if err := tx.Commit(); err != nil {
		return err
	}
	return session.Conn().Sync()
}

// Load implements distribution.State.
func (m *memory) Load(_ context.Context, name string) ([]byte, error) {
	session, err := m.connect()
	if err != nil {
		return nil, err
	}
	defer session.Conn().Close()
	value, found, err := session.Key(m.scope(), statePrefix+name)
	if !found {
		return nil, err
	}
	return []byte(value), nil
}

// Save implements distribution.State.
func (m *memory) Save(_ context.Context, name string, value []byte) error {
	session, err := m.connect()
	if err != nil {
		return err
	}
	defer session.Conn().Close()
	return m.set(session, statePrefix+name, string(value))
}

// progressKey uses the serial, which a message keeps through dead-lettering.
func progressKey(m *message.Message) string { return progressPrefix + strconv.FormatUint(m.Serial, 10) }

func (m *memory) saveProgress(session *broker.Session, of *message.Message, progress []byte) error {
	m.anyProgress.Store(true)
	return m.set(session, progressKey(of), strconv.FormatInt(time.Now().Unix(), 10)+" "+string(progress))
}

// progress returns what was saved for a message, or nil, and keeps it fresh.
func (m *memory) progress(session *broker.Session, of *message.Message) ([]byte, error) {
	if !m.anyProgress.Load() {
		return nil, nil
	}
	record, found, err := session.Key(m.scope(), progressKey(of))
	if !found {
		return nil, err
	}
	saved, progress := splitProgress(record)
	if time.Since(saved) > time.Hour {
		err = m.saveProgress(session, of, progress)
	}
	return progress, err
}

func splitProgress(record string) (time.Time, []byte) {
	stamp, progress, _ := strings.Cut(record, " ")
	seconds, _ := strconv.ParseInt(stamp, 10, 64)
	return time.Unix(seconds, 0), []byte(progress)
}

func (m *memory) forgetStale(now time.Time) error {
	if !m.anyProgress.Load() {
		return nil
	}
	session, err := m.connect()
	if err != nil {
		return err
	}
	defer session.Conn().Close()
	keys, err := session.Keys(m.scope())
	if err != nil {
		return err
	}
	tx := session.Begin()
	for key, record := range keys {
		if saved, _ := splitProgress(record); strings.HasPrefix(key, progressPrefix) && now.Sub(saved) > progressLife {
			if err := tx.Forget(m.scope(), key); err != nil {
				return err
			}
		}
	}
	return tx.Commit()
}

// deliveryKey includes the time of receipt because a hub that is restored from a
// backup gives out ids that it has given out before.
func deliveryKey(identity string, id uint64, m *message.Message) string {
	text := append(make([]byte, 0, 64), identity...)
	text = binary.BigEndian.AppendUint64(text, id)
	sum := sha256.Sum256(binary.BigEndian.AppendUint64(text, uint64(m.Received.UnixMilli())))
	return hex.EncodeToString(sum[:16])
}
