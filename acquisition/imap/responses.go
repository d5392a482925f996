package imap

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/acquisition/internal/mailbox"
)

// maxLine is room for the UIDs of maxMails.
const maxLine = 128 << 20

// A responseFilter stands between a server and the client library, which drops the
// connection at the least fault in any response. It passes on only what the source
// uses, and puts right what servers are known to get wrong in that. Literals go by untouched.
type responseFilter struct {
	server  *bufio.Reader
	line    []byte // what is left of the line to pass on
	literal int64  // bytes of a literal still to come
	// continues says that the next line belongs to the same response, and dropping that this is not passed on.
	continues, dropping bool
}

func newResponseFilter(server io.Reader) *responseFilter {
	return &responseFilter{server: bufio.NewReaderSize(server, 32<<10)}
}

// Read fails with an *acquisition.Deferral once the server has asked for a pause.
func (f *responseFilter) Read(p []byte) (int, error) {
	for len(f.line) == 0 && (f.literal == 0 || f.dropping) {
		if _, err := io.CopyN(io.Discard, f.server, f.literal); err != nil {
			return 0, err
		}
		if err := f.nextLine(); err != nil {
			return 0, err
		}
	}
	if len(f.line) > 0 {
		n := copy(p, f.line)
		f.line = f.line[n:]
		return n, nil
	}
	n, err := f.server.Read(p[:min(int64(len(p)), f.literal)])
	f.literal -= int64(n)
	return n, err
}

func (f *responseFilter) nextLine() error {
	f.literal = 0
	line, err := f.readLine()
	if err != nil {
		return err
	}
	if line == "" { // the end of a response, or else a line end too many after a mail
		f.continues = f.continues && !f.dropping
		return nil
	}
	tag, rest := cutWord(line)
	kind, rest := cutWord(rest)
	kind = strings.ToUpper(kind)
	switch {
	case f.continues:
		line = normalizeFetch(line)
	case tag == "+":
		f.line = []byte("+ " + strings.TrimLeft(line, "+ ") + "\r\n")
		return nil
	case kind == "OK":
		f.line = []byte(tag + " OK " + normalizeOK(rest) + "\r\n")
		return nil
	case kind == "NO", kind == "BAD", kind == "BYE", kind == "PREAUTH":
		if err := mailbox.Throttled(rest); err != nil {
			return err
		}
		f.line = []byte(tag + " " + kind + " " + rest + "\r\n")
		return nil
	default:
		line, f.dropping = normalizeData(tag, kind, rest)
	}
	f.literal, f.continues = literalSize(line)
	if !f.dropping {
		f.line = []byte(line + "\r\n")
	}
	return nil
}

func (f *responseFilter) readLine() (string, error) {
	var line []byte
	for {
		chunk, err := f.server.ReadSlice('\n')
		line = append(line, chunk...)
		switch {
		case len(line) > maxLine:
			return "", fmt.Errorf("the server sent a line of more than %d MiB", maxLine>>20)
		case !errors.Is(err, bufio.ErrBufferFull):
			return string(bytes.TrimRight(line, " \r\n")), err
		}
	}
}

func cutWord(text string) (word, rest string) {
	word, rest, _ = strings.Cut(strings.TrimLeft(text, " "), " ")
	return word, strings.TrimLeft(rest, " ")
}

func literalSize(line string) (size int64, announced bool) {
	inside, closed := strings.CutSuffix(line, "}")
	if !closed {
		return 0, false
	}
	n, err := strconv.ParseUint(inside[strings.LastIndexByte(inside, '{')+1:], 10, 63)
	if err != nil {
		return 0, false
	}
	return int64(n), true
}

// normalizeData rewrites an untagged response for the client library. drop is true if the source does not use it.
func normalizeData(tag, kind, rest string) (line string, drop bool) {
	if _, err := strconv.Atoi(kind); err == nil {
		number := kind
		kind, rest = cutWord(rest)
		tag, kind = tag+" "+number, strings.ToUpper(kind)
	}
	line = strings.TrimRight(tag+" "+kind+" "+rest, " ")
	switch kind {
	case "CAPABILITY", "ENABLED", "NAMESPACE", "SEARCH", "ESEARCH", "EXISTS", "EXPUNGE":
		return line, false
	case "FETCH":
		// The client would take a note of changed flags for the mail that it has asked for.
		items := strings.ToUpper(rest)
		return normalizeFetch(line), !strings.Contains(items, "BODY[") && !strings.Contains(items, "RFC822")
	}
	return line, tag[0] == '*'
}

var flagList = regexp.MustCompile(`FLAGS \([^)]*\)`)

// normalizeFetch empties the list of flags, which may not parse, and removes spaces before the closing
// parenthesis.
func normalizeFetch(line string) string {
	if strings.Contains(line, "FLAGS") && !strings.Contains(line, `"`) {
		line = flagList.ReplaceAllString(line, "FLAGS ()")
	}
	if items, closed := strings.CutSuffix(line, " )"); closed {
		return strings.TrimRight(items, " ") + ")"
	}
	return line
}

// normalizeOK reduces an OK response to its response code, if the source uses that.
func normalizeOK(text string) string {
	bracketed, _, _ := strings.Cut(text, "]")
	code, value := cutWord(strings.ToUpper(bracketed))
	number, _ := strconv.ParseUint(strings.TrimSpace(value), 10, 64) // 0 says nothing
	switch {
	case code == "[CAPABILITY", code == "[READ-ONLY", code == "[READ-WRITE", code == "[CLOSED":
		return strings.TrimSpace(bracketed) + "] ok"
	// Some servers count in milliseconds, which 32 bits do not hold. The value only has to change.
	case (code == "[UIDVALIDITY" || code == "[UIDNEXT") && uint32(number) != 0:
		return fmt.Sprintf("%s %d] ok", code, uint32(number))
	}
	return "ok"
}
