package selector

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/sluicemq/sluice/core/message"
)

// compressions are the content encodings that hide a body. Clients also put a
// charset's name in that header, or "binary".
var compressions = []string{"gzip", "x-gzip", "deflate", "zlib", "zip", "br", "zstd", "compress", "bzip2", "xz", "lz4", "snappy"}

// A bodyReader is one evaluation's way to a message's body. Its errors never quote
// the body, which may belong to an encrypted destination.
type bodyReader struct {
	budget budget
	ctx    context.Context // nil if there is no deadline
	xml    *document       // once it has been read
	// cause is the reason for the first test that could not be decided.
	cause error
}

// giveUp notes the cause, and is the result of a test that cannot be decided.
func (r *bodyReader) giveUp(cause error) (message.Value, bounds) {
	if r.cause == nil {
		r.cause = cause
	}
	return undecided.result()
}

// text is JMS_SLUICE_Body.
func (r *bodyReader) text(m *message.Message) (message.Value, bounds) {
	if err := checkUncompressed(m); err != nil {
		return r.giveUp(err)
	}
	if err := r.budget.checkSize(m.Body); err != nil {
		return r.giveUp(err)
	}
	return message.Text(view(m.Body)), certain
}

// xpath is XPATH or JMS_BEA_SELECT.
func (r *bodyReader) xpath(n *node, m *message.Message) (message.Value, bounds) {
	if r.xml == nil {
		r.xml = readDocument(cmp.Or(r.ctx, context.Background()), m, r.budget)
	}
	query := r.xml.value
	if n.op == opXPath {
		query = r.xml.test
	}
	value, err := query(n.text)
	if err != nil {
		return r.giveUp(err)
	}
	return value, certain
}

func (b budget) checkSize(body []byte) error {
	if len(body) > b.body {
		return fmt.Errorf("the body has %d bytes, and no more than %s is read", len(body), humanize.IBytes(uint64(b.body)))
	}
	return nil
}

func checkUncompressed(m *message.Message) error {
	// HTTP lists encodings with commas, and Spring AMQP writes gzip:UTF-8.
	for name := range strings.FieldsFuncSeq(m.ContentEncoding, func(r rune) bool { return strings.ContainsRune(",: ", r) }) {
		if i := slices.IndexFunc(compressions, func(known string) bool { return strings.EqualFold(known, name) }); i >= 0 {
			return fmt.Errorf("the body is compressed with %s", compressions[i])
		}
	}
	return nil
}
