package stomp

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unsafe"
)

// maxHeadSize is the most that a frame's header lines may total, in bytes.
const maxHeadSize = 64 << 10

// maxCommandLine is the length of the longest command, with CR and LF.
const maxCommandLine = len(Unsubscribe) + 2

var (
	errHeadSize  = fmt.Errorf("the frame's headers total more than the limit of %d bytes", maxHeadSize)
	errNULInHead = errors.New("the frame has a NUL byte before the blank line that ends its headers")
)

// A Decoder finds frames in a stream. It allocates nothing for them, and looks
// at each byte a fixed number of times however the stream is cut up.
type Decoder struct {
	Version Version
	// MaxBody is the size of the largest body to accept.
	MaxBody int
	// Tolerant is for a client, which cannot refuse a message without losing those
	// behind it. It takes 16 MiB of headers, and drops a line that it cannot read.
	Tolerant bool

	progress
}

// progress is what is known of the frame under way. It holds offsets, since the
// caller may move the bytes between calls.
type progress struct {
	command   string
	crlf      bool // the command line ended in CR LF
	headStart int  // the first header line
	line      int  // the line being scanned; once the head is whole, its blank line
	scanned   int  // how far the search for a line's end, or the frame's, has got
	bodyStart int  // 0 until the head is whole
	length    int  // the content-length, if sized
	sized     bool
	badLength error
}

// Decode reads the frame at the start of data into f, and returns how many bytes
// the caller must drop. If f.Command is then empty, the frame is not whole yet:
// call again with the rest of data and whatever has arrived since.
//
// Escapes are undone in place, and f refers to data. After an error f has the
// headers that could be read, so that a receipt can be named, and the stream is
// of no further use.
func (d *Decoder) Decode(data []byte, f *Frame) (int, error) {
	f.Command, f.Headers, f.Body = "", f.Headers[:0], nil
	skipped := 0
	if d.command == "" {
		// Between frames come heartbeats, and padding from some clients.
		for skipped < len(data) && (data[skipped] == '\n' || data[skipped] == '\r' || data[skipped] == 0) {
			skipped++
		}
		data = data[skipped:]
	}
	end, err := d.scan(data)
	if end == 0 && err == nil {
		return skipped, nil
	}
	if headErr := d.readHeaders(data[d.headStart:d.line], f); err == nil {
		err = headErr
	}
	if err != nil {
		return 0, err
	}
	f.Command, f.Body = d.command, data[d.bodyStart:end:end]
	d.progress = progress{}
	return skipped + end + 1, nil
}

// Want returns the whole size of the frame under way, or 0 if that is not known.
func (d *Decoder) Want() int {
	if d.bodyStart == 0 || !d.sized {
		return 0
	}
	return d.bodyStart + d.length + 1
}

// scan returns the offset of the frame's closing NUL, or 0 if it has not arrived.
func (d *Decoder) scan(data []byte) (int, error) {
	if d.command == "" {
		if err := d.scanCommand(data); err != nil || d.command == "" {
			return 0, err
		}
	}
	if d.bodyStart == 0 {
		if err := d.scanHead(data); err != nil || d.bodyStart == 0 {
			return 0, err
		}
	}
	return d.scanBody(data)
}

func (d *Decoder) scanCommand(data []byte) error {
	line, _, whole := bytes.Cut(data[:min(len(data), maxCommandLine)], []byte{'\n'})
	if !whole && len(line) < maxCommandLine && bytes.IndexByte(line, 0) < 0 {
		return nil
	}
	name, crlf := strings.CutSuffix(view(line), "\r")
	for _, command := range &commands {
		if whole && name == command {
			next := len(line) + 1
			d.progress = progress{command: command, crlf: crlf, headStart: next, line: next, scanned: next}
			return nil
		}
	}
	return fmt.Errorf("unknown command %q; a STOMP frame starts with a line such as CONNECT or SEND", name)
}

// The commonest come first.
var commands = [...]string{
	Send, Ack, Message, Receipt, Nack, Begin, Commit, Abort, Subscribe, Unsubscribe, Connect, Stomp, Connected, Disconnect, Error,
}

func (d *Decoder) scanHead(data []byte) error {
	limit := d.headStart + maxHeadSize
	if d.Tolerant {
		limit = d.headStart + 16<<20
	}
	data = data[:min(len(data), limit+len("\r\n"))]
	from := d.scanned
	for d.bodyStart == 0 {
		i := bytes.IndexByte(data[d.scanned:], '\n')
		if i < 0 {
			d.scanned = len(data)
			break
		}
		line := view(data[d.line : d.scanned+i])
		d.scanned += i + 1
		if line == "" || line == "\r" {
			d.bodyStart = d.scanned
			break
		}
		if value, ok := strings.CutPrefix(line, "content-length:"); ok && !d.sized {
			d.readLength(strings.TrimSpace(value))
		}
		d.line = d.scanned
	}
	switch {
	case bytes.IndexByte(data[from:d.scanned], 0) >= 0:
		return errNULInHead
	case d.line > limit, d.bodyStart == 0 && d.scanned > limit+len("\r"):
		return errHeadSize
	}
	return nil
}

// readLength keeps its complaint until the head, with any receipt, is whole.
func (d *Decoder) readLength(value string) {
	d.sized = true
	switch n, err := strconv.ParseUint(value, 10, 63); {
	case errors.Is(err, strconv.ErrSyntax):
		d.badLength = fmt.Errorf("header content-length is %.40q; it must be a number of bytes", value)
	case n > uint64(d.MaxBody):
		d.badLength = fmt.Errorf("the message is too large: content-length %.40s is over the size limit of %d bytes", value, d.MaxBody)
	default:
		d.length = int(n)
	}
}

func (d *Decoder) scanBody(data []byte) (int, error) {
	if d.sized {
		end := d.bodyStart + d.length
		if d.badLength != nil || end >= len(data) {
			return 0, d.badLength
		}
		if data[end] != 0 {
			return 0, fmt.Errorf("no NUL byte follows the body; content-length %d must count its bytes, not its characters", d.length)
		}
		return end, nil
	}
	i := bytes.IndexByte(data[d.scanned:], 0)
	if i < 0 {
		d.scanned = len(data)
	} else {
		d.scanned += i
	}
	if d.scanned-d.bodyStart > d.MaxBody {
		return 0, fmt.Errorf("the message is too large: its body is over the size limit of %d bytes", d.MaxBody)
	}
	if i < 0 {
		return 0, nil
	}
	return d.scanned, nil
}

// readHeaders reads whole lines. It carries on past a bad one, and returns the first fault.
func (d *Decoder) readHeaders(head []byte, f *Frame) (fault error) {
	// STOMP 1.2, "Value Encoding": the opening frames are never escaped.
	opening := d.command == Connect || d.command == Stomp || d.command == Connected
	escaped := d.Version > V10 && !opening && bytes.IndexByte(head, '\\') >= 0
	for len(head) > 0 {
		end := bytes.IndexByte(head, '\n')
		line := head[:end]
		head = head[end+1:]
		if (d.crlf || d.Version == V12) && line[end-1] == '\r' {
			line = line[:end-1]
		}
		h, err := readHeader(line, escaped)
		if err != nil {
			if fault == nil && !d.Tolerant {
				fault = err
			}
			continue
		}
		if d.Version == V10 && mayBePadded(h.Name) {
			h.Value = strings.Trim(h.Value, " ")
		}
		f.Headers = append(f.Headers, h)
	}
	f.Headers = firstOfEach(f.Headers)
	return fault
}

func readHeader(line []byte, escaped bool) (Header, error) {
	colon := bytes.IndexByte(line, ':')
	if colon < 1 {
		// The line is not quoted, since it may be a mistyped passcode.
		return Header{}, errors.New("a header line is malformed: it must be a name, a colon and a value, and a blank line must follow the last")
	}
	name, value := line[:colon], line[colon+1:]
	if escaped {
		var nameOK, valueOK bool
		name, nameOK = unescape(name)
		value, valueOK = unescape(value)
		if !nameOK || !valueOK {
			return Header{}, fmt.Errorf("header %.40q has an undefined escape sequence; a backslash must be doubled", name)
		}
	}
	return Header{view(name), view(value)}, nil
}

// mayBePadded names the headers that STOMP 1.0's own examples put a space in.
func mayBePadded(name string) bool {
	switch name {
	case "destination", "ack", "id", "message-id", "transaction", "receipt", "login", "session":
		return true
	}
	return false
}

func unescape(text []byte) ([]byte, bool) {
	out := text[:0]
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '\\' {
			i++
			if i == len(text) {
				return out, false
			}
			which := strings.IndexByte(`nrc\`, text[i])
			if which < 0 {
				return out, false
			}
			c = "\n\r:\\"[which]
		}
		out = append(out, c)
	}
	return out, true
}

// firstOfEach drops repeated headers (STOMP 1.2, "Repeated Header Entries").
func firstOfEach(headers []Header) []Header {
	kept := Frame{Headers: headers[:0]}
	var seen map[string]bool
	if len(headers) > 32 { // Beyond which searching the list costs more than a map.
		seen = make(map[string]bool, len(headers))
	}
	for _, h := range headers {
		var repeated bool
		if seen == nil {
			_, repeated = kept.Lookup(h.Name)
		} else {
			repeated, seen[h.Name] = seen[h.Name], true
		}
		if !repeated {
			kept.Headers = append(kept.Headers, h)
		}
	}
	return kept.Headers
}

func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
