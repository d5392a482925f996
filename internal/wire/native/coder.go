package native

import (
	"encoding/binary"
	"unsafe"
)

var order = binary.BigEndian

const cutShort = "is cut short, or has a number of over 64 bits"

// A coder reads fields from data or appends them to it, so that one description
// of a frame serves both ways. After a fault it reads zeros.
type coder struct {
	data    []byte
	reading bool
	fault   string
}

func (c *coder) fail(fault string) {
	c.data = nil
	if c.fault == "" {
		c.fault = fault
	}
}

func (c *coder) number(n *uint64) {
	if !c.reading {
		c.data = binary.AppendUvarint(c.data, *n)
	} else if value, size := binary.Uvarint(c.data); size > 0 {
		*n, c.data = value, c.data[size:]
	} else {
		c.fail(cutShort)
	}
}

func (c *coder) signed(n *int64) {
	zigzag := uint64(*n<<1 ^ *n>>63)
	c.number(&zigzag)
	if c.reading {
		*n = int64(zigzag>>1) ^ -int64(zigzag&1)
	}
}

func (c *coder) flags(f *Flags, known Flags) {
	c.number((*uint64)(f))
	if c.reading && *f&^known != 0 {
		c.fail("has flags that this version does not know")
	}
}

func (c *coder) text(s *string) {
	length := uint64(len(*s))
	c.number(&length)
	switch {
	case !c.reading:
		c.data = append(c.data, *s...)
	case length > uint64(len(c.data)):
		c.fail(cutShort)
	case length > 0:
		*s, c.data = unsafe.String(&c.data[0], length), c.data[length:]
	}
}

func (c *coder) rest(b *[]byte) {
	if c.reading {
		*b, c.data = c.data, nil
	}
}
