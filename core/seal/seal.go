// Package seal encrypts message bodies with AES-256-GCM. It knows keys and bytes,
// and nothing of messages or of who may read them. It is not API.
//
// A box is the key's id, a salt, a nonce, the ciphertext and its tag. The cipher's
// key is derived from the key and the salt with HKDF-SHA-256. Salt and nonce are
// both random, so there is no counter that a restored backup, a cloned machine or
// a second node could repeat.
package seal

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"sync"
)

const (
	keySize    = 32
	idSize     = 8
	saltSize   = 16
	prefixSize = idSize + saltSize

	// Overhead is how much longer a box is than what it holds.
	Overhead = prefixSize + 12 + 16

	// boxesPerSalt keeps the chance that two nonces meet under one derived key below
	// 2^-57, and so below 2^-37 over a trillion messages.
	boxesPerSalt = 1 << 20
	maxCiphers   = 1024
)

// An ID names a key, and tells nothing of it.
type ID [idSize]byte

func (id ID) String() string { return hex.EncodeToString(id[:]) }

// IDOf returns the id of the key that opens a box.
func IDOf(box []byte) (id ID) {
	copy(id[:], box)
	return id
}

// A Key is safe for concurrent use.
type Key struct {
	id ID
	// derive holds the secret where no formatting or reflection can reach it.
	derive func(salt []byte, purpose string) []byte

	mu      sync.Mutex
	salt    [saltSize]byte
	left    int // boxes that may still take the salt
	ciphers map[[saltSize]byte]cipher.AEAD
}

// Generate returns the text of a new key.
func Generate() string {
	secret := make([]byte, keySize)
	_, _ = rand.Read(secret) // it never fails
	return base64.StdEncoding.EncodeToString(secret)
}

// Parse reads 32 bytes in base64 or in hexadecimal. Its error repeats none of the text.
func Parse(text string) (*Key, error) {
	decode := base64.StdEncoding.DecodeString
	text = strings.TrimSpace(text)
	if len(text) == hex.EncodedLen(keySize) {
		decode = hex.DecodeString
	}
	secret, err := decode(text)
	if err != nil || len(secret) != keySize {
		return nil, errors.New("a key is 32 random bytes in base64 or hexadecimal; make one with sluice key new")
	}
	k := &Key{ciphers: map[[saltSize]byte]cipher.AEAD{}, derive: func(salt []byte, purpose string) []byte {
		return must(hkdf.Key(sha256.New, secret, salt, purpose, keySize))
	}}
	k.id = IDOf(k.derive(nil, "sluice key id"))
	return k, nil
}

// must is for calls that fail only on a size, and the sizes here are constant.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// ID returns the key's id.
func (k *Key) ID() ID { return k.id }

// Seal returns a box that holds plain.
func (k *Key) Seal(plain []byte) []byte {
	k.mu.Lock()
	if k.left == 0 {
		_, _ = rand.Read(k.salt[:]) // it never fails
		k.left = boxesPerSalt
	}
	k.left--
	salt, aead := k.salt, k.cipher(k.salt)
	k.mu.Unlock()
	box := append(append(make([]byte, 0, len(plain)+Overhead), k.id[:]...), salt[:]...)
	return aead.Seal(box, nil, plain, nil)
}

// errDamaged is for a box that this key did not make as it is.
var errDamaged = errors.New("it has been altered since it was encrypted")

// Open appends what a box holds to b.
func (k *Key) Open(b, box []byte) ([]byte, error) {
	if len(box) < Overhead || IDOf(box) != k.id {
		return nil, errDamaged
	}
	k.mu.Lock()
	aead := k.cipher([saltSize]byte(box[idSize:]))
	k.mu.Unlock()
	b, err := aead.Open(slices.Grow(b, len(box)-Overhead), nil, box[prefixSize:], nil)
	if err != nil {
		return nil, errDamaged
	}
	return b, nil
}

func (k *Key) cipher(salt [saltSize]byte) cipher.AEAD {
	aead := k.ciphers[salt]
	if aead == nil {
		if len(k.ciphers) >= maxCiphers {
			clear(k.ciphers)
		}
		aead = must(cipher.NewGCMWithRandomNonce(must(aes.NewCipher(k.derive(slices.Clone(salt[:]), "sluice body")))))
		k.ciphers[salt] = aead
	}
	return aead
}
