package mail

import (
	"bytes"
	"errors"
)

// The BER tags on the way to a signature's content.
const (
	berEnd         = 0x00
	berOctets      = 0x04
	berSequence    = 0x30
	berExplicit    = 0xA0
	berConstructed = 0x20
)

// signedDataType is the object identifier 1.2.840.113549.1.7.2, with its tag and length.
const signedDataType = "\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x02"

var (
	errNotSigned = errors.New("it is encrypted or damaged")
	errNoContent = errors.New("it has certificates or a signature, and no content")
)

// signedContent returns what a CMS SignedData holds (RFC 5652, 5.1 and 5.2), and does
// not check the signature. It is ours because encoding/asn1 refuses the indefinite lengths
// that mail programs write, and a library for signatures fails on a certificate that it cannot use.
func signedContent(data []byte) ([]byte, error) {
	b := &ber{cursor{rest: data}}
	b.enter(berSequence)
	if contentType := b.take(uint32(len(signedDataType))); !bytes.Equal(contentType, []byte(signedDataType)) {
		return nil, errNotSigned
	}
	b.enter(berExplicit)
	b.enter(berSequence)
	b.octets() // the version
	b.octets() // the digest algorithms
	b.enter(berSequence)
	b.octets() // the content's type
	if !b.failed && (len(b.rest) == 0 || b.rest[0] != berExplicit) {
		return nil, errNoContent
	}
	b.enter(berExplicit)
	content := b.octets()
	if b.failed {
		return nil, errNotSigned
	}
	return content, nil
}

// A ber reads the encoding of X.690, with tags of one byte.
type ber struct{ cursor }

func (b *ber) header() (tag, length uint32, indefinite bool) {
	tag, length = b.number(1), b.number(1)
	if length <= 0x80 {
		return tag, length &^ 0x80, length == 0x80
	}
	digits := b.take(length - 0x80)
	length = 0
	for _, digit := range digits {
		b.failed = b.failed || length>>24 != 0
		length = length<<8 | uint32(digit)
	}
	return tag, length, false
}

// enter goes into a constructed value. Where it ends is known only if its length is definite.
func (b *ber) enter(want uint32) {
	tag, length, indefinite := b.header()
	b.failed = b.failed || tag != want
	if !indefinite {
		b.rest = b.take(length)
	}
}

// octets passes over one value, and returns the octet strings in it, joined.
func (b *ber) octets() []byte {
	data, _ := b.appendOctets(nil, 0)
	return data
}

func (b *ber) appendOctets(data []byte, depth int) (_ []byte, end bool) {
	tag, length, indefinite := b.header()
	switch {
	case depth > maxDepth:
		b.failed = true
	case tag == berOctets && !indefinite:
		data = append(data, b.take(length)...)
	case tag&berConstructed == 0:
		b.take(length)
		b.failed = b.failed || indefinite
	case indefinite:
		for done := false; !done && !b.failed; {
			data, done = b.appendOctets(data, depth+1)
		}
	default:
		inside := &ber{cursor{rest: b.take(length)}}
		for len(inside.rest) > 0 && !inside.failed {
			data, _ = inside.appendOctets(data, depth+1)
		}
		b.failed = b.failed || inside.failed
	}
	return data, tag == berEnd
}
