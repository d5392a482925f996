package mail

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
)

const (
	tnefType      = "application/ms-tnef"
	tnefSignature = "\x78\x9f\x3e\x22"
)

// The attributes of a TNEF stream that matter here (MS-OXTNEF, 2.1.3.2).
const (
	attOemCodepage    = 0x00069007
	attAttachRendData = 0x00069002 // starts an attachment
	attAttachTitle    = 0x00018010
	attAttachData     = 0x0006800F
	attAttachment     = 0x00069005 // its properties
)

// The properties of an attachment that matter here (MS-OXPROPS), and a bit of the last.
const (
	pidDisplayName        = 0x3001
	pidAttachData         = 0x3701
	pidAttachFilename     = 0x3704
	pidAttachLongFilename = 0x3707
	pidAttachMimeTag      = 0x370E
	pidAttachFlags        = 0x3714

	renderedInBody = 0x4
)

// Property types (MS-OXTNEF, 2.1.3.4).
const (
	typeObject  = 0x000D
	typeString8 = 0x001E
	typeUnicode = 0x001F
	typeBinary  = 0x0102
	multiValued = 0x1000

	firstNamedID = 0x8000
	guidSize     = 16
)

// fixedSizes has the size, with padding, of each other type.
var fixedSizes = map[uint32]uint32{
	0x01: 4, 0x02: 4, 0x03: 4, 0x04: 4, 0x05: 8, 0x06: 8, 0x07: 8, 0x0A: 4, 0x0B: 4, 0x14: 8, 0x40: 8, 0x48: guidSize,
}

var errTNEF = errors.New("the TNEF is damaged or cut short")

// A cursor reads little-endian data. Past the end it has failed, and gives zeros.
type cursor struct {
	rest   []byte
	failed bool
}

func (c *cursor) take(n uint32) (data []byte) {
	if uint64(n) > uint64(len(c.rest)) {
		c.rest, c.failed = nil, true
		return nil
	}
	data, c.rest = c.rest[:n:n], c.rest[n:]
	return data
}

// number reads one of up to four bytes.
func (c *cursor) number(size uint32) uint32 {
	var wide [4]byte
	copy(wide[:], c.take(size))
	return binary.LittleEndian.Uint32(wide[:])
}

// padded reads a size, and then data that is padded to a multiple of four bytes.
func (c *cursor) padded() []byte {
	size := c.number(4)
	data := c.take(size)
	c.take(min(-size%4, uint32(len(c.rest))))
	return data
}

// A property has a type, and the last of its values.
type property struct {
	kind  uint32
	value []byte
}

type tnefAttachment struct {
	title, data []byte
	properties  map[uint32]property
}

// readTNEF returns the attachments in Outlook's winmail.dat. An attached mail is TNEF in turn.
func readTNEF(data []byte) ([]attachment, error) {
	stream, isTNEF := bytes.CutPrefix(data, []byte(tnefSignature))
	if !isTNEF {
		return nil, errTNEF
	}
	c := cursor{rest: stream}
	c.take(2) // a key that nothing uses
	var found []*tnefAttachment
	var charset string
	current := new(tnefAttachment)
	// Gateways leave line ends or padding after the last attribute.
	for len(bytes.TrimLeft(c.rest, "\r\n\x00")) > 0 {
		level, id := c.number(1), c.number(4)
		value := c.take(c.number(4))
		sum := c.number(2)
		if level != 1 && level != 2 || len(found) > maxParts {
			return nil, errTNEF
		}
		switch id {
		case attOemCodepage:
			charset = codePage((&cursor{rest: value}).number(4))
		case attAttachRendData:
			current = new(tnefAttachment)
			found = append(found, current)
		case attAttachTitle:
			current.title = value
		case attAttachData:
			current.data = value
			c.failed = c.failed || len(found) == 0 || sum != checksum(value)
		case attAttachment:
			var err error
			current.properties, err = readProperties(value)
			if err != nil {
				return nil, err
			}
		}
	}
	if c.failed {
		return nil, errTNEF
	}
	var attachments []attachment
	for _, each := range found {
		if a := each.attachment(charset); a.Data != nil { // else it is a link to a file
			attachments = append(attachments, a)
		}
	}
	return attachments, nil
}

func checksum(data []byte) uint32 {
	var sum uint16
	for _, b := range data {
		sum += uint16(b)
	}
	return uint32(sum)
}

func codePage(number uint32) string {
	if number == 65001 {
		return "utf-8"
	}
	return fmt.Sprint("cp", number)
}

func readProperties(data []byte) (map[uint32]property, error) {
	c := cursor{rest: data}
	properties := map[uint32]property{}
	for left := c.number(4); left > 0 && !c.failed; left-- {
		kind, id := c.number(2), c.number(2)
		if id >= firstNamedID {
			c.take(guidSize)
			if byNumber := c.number(4) == 0; byNumber {
				c.take(4)
			} else {
				c.padded()
			}
		}
		single := kind &^ multiValued
		size, fixed := fixedSizes[single]
		if !fixed && single != typeObject && single != typeString8 && single != typeUnicode && single != typeBinary {
			return nil, errTNEF
		}
		count := uint32(1)
		if !fixed || kind != single {
			count = c.number(4)
		}
		for ; count > 0 && !c.failed; count-- {
			if fixed {
				properties[id] = property{kind, c.take(size)}
			} else {
				properties[id] = property{kind, c.padded()}
			}
		}
	}
	if c.failed {
		return nil, errTNEF
	}
	return properties, nil
}

func (p property) text(charset string) string {
	if p.kind == typeUnicode {
		charset = "utf-16le"
	}
	text, _, _ := strings.Cut(string(decodeText(p.value, charset)), "\x00")
	return strings.TrimSpace(text)
}

func (t *tnefAttachment) attachment(charset string) attachment {
	text := func(id uint32) string { return t.properties[id].text(charset) }
	kind, _ := parseParameters(text(pidAttachMimeTag), "")
	a := attachment{
		Name:     cmp.Or(text(pidAttachLongFilename), property{value: t.title}.text(charset), text(pidAttachFilename), text(pidDisplayName)),
		Type:     cmp.Or(kind, octetStream),
		Data:     t.data,
		embedded: (&cursor{rest: t.properties[pidAttachFlags].value}).number(4)&renderedInBody != 0,
	}
	switch content := t.properties[pidAttachData]; {
	case content.kind == typeBinary:
		a.Data = content.value
	case content.kind == typeObject && len(content.value) >= guidSize:
		a.Data = content.value[guidSize:]
		if bytes.HasPrefix(a.Data, []byte(tnefSignature)) {
			a.Type, a.role = tnefType, forwarded
		}
	}
	return a
}
