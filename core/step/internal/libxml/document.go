package libxml

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/sluicemq/sluice/core/step/internal/content"
)

const literal = `(?:"[^"]*"|'[^']*')`

// The productions are those of XML 1.0, sections 2.8 and 4.2.
var (
	declaration = regexp.MustCompile(`^<\?xml\s+version\s*=\s*["']1\.\d+["'](?:\s+encoding\s*=\s*["']([\w.:-]+)["'])?(?:\s+standalone\s*=\s*["'](?:yes|no)["'])?\s*\?>`)
	doctype     = regexp.MustCompile(`^<!DOCTYPE\s+[^\s\[>"']+(\s+SYSTEM\s+` + literal + `|\s+PUBLIC\s+` + literal + `\s+` + literal + `|)\s*[\[>]`)
	// A parameter entity counts as external, since it can spell out one that is.
	externalEntity = regexp.MustCompile(`<!ENTITY\s*(?:%|[^\s"']+\s*(?:SYSTEM|PUBLIC))`)
	fileFunction   = regexp.MustCompile(`document\s*\(`)
)

var errExternalEntity = errors.New("it declares an external or a parameter entity, and those are never loaded")

// inUTF8 replaces text's declaration, so that libxml2 reads the very characters that
// were checked here. Lines keep their numbers.
func inUTF8(text []byte) (head, rest []byte) {
	declared := declaration.Find(text)
	return append([]byte(`<?xml version="1.0" encoding="UTF-8"?>`), newlines(declared)...), text[len(declared):]
}

func newlines(text []byte) []byte { return bytes.Repeat([]byte("\n"), bytes.Count(text, []byte("\n"))) }

// withoutExternalReferences returns a body as a document that names nothing outside itself. Neither
// program has a switch for that: both would read the local files that a DOCTYPE names.
func withoutExternalReferences(body []byte) ([]byte, error) {
	var charset encoding.Encoding
	// A declaration that is legible as it stands is not in UTF-16, whatever it says.
	if found := declaration.FindSubmatch(body); found != nil && found[1] != nil && !bytes.HasPrefix(bytes.ToLower(found[1]), []byte("utf")) {
		var err error
		charset, err = htmlindex.Get(string(found[1]))
		if err != nil {
			return nil, fmt.Errorf("its encoding %.40q is not known", found[1])
		}
	}
	text, err := content.Text(body, charset)
	if err != nil {
		return nil, fmt.Errorf("%w, and the XML declaration names no other encoding", err)
	}
	head, text := inUTF8(text)
	for decoder := xml.NewDecoder(bytes.NewReader(text)); ; {
		at := decoder.InputOffset()
		if rest := text[at:]; bytes.HasPrefix(rest, []byte("<!")) && !bytes.HasPrefix(rest, []byte("<!--")) {
			found := doctype.FindSubmatchIndex(rest)
			if found == nil {
				return nil, errors.New("its DOCTYPE is malformed")
			}
			if externalEntity.Match(rest) {
				return nil, errExternalEntity
			}
			return slices.Concat(head, text[:at], rest[:found[2]], newlines(rest[found[2]:found[3]]), rest[found[3]:]), nil
		} else if len(rest) > 1 && rest[0] == '<' && rest[1] != '?' && rest[1] != '!' {
			return append(head, text...), nil
		} else if bytes.HasPrefix(rest, []byte("<?xml ")) {
			return nil, errors.New("its XML declaration is malformed, or is not the very first thing")
		}
		if _, err := decoder.RawToken(); err == io.EOF {
			return nil, errors.New("it has no element")
		} else if err != nil {
			return nil, err
		}
	}
}

// selfContained returns an inline schema or stylesheet as a file's content. It
// refuses one that could read a file, since the API may not name any.
func selfContained(inline string, isDTD bool) ([]byte, error) {
	head, text := inUTF8(bytes.TrimSpace([]byte(inline)))
	if isDTD {
		if externalEntity.Match(text) {
			return nil, errExternalEntity
		}
		return append(head, text...), nil
	}
	for decoder := xml.NewDecoder(bytes.NewReader(text)); ; {
		token, err := decoder.Token()
		if err == io.EOF {
			return append(head, text...), nil
		} else if err != nil {
			return nil, err
		}
		if access := fileAccessIn(token); access != "" {
			return nil, fmt.Errorf("inline text cannot use %s, which can read other files", access)
		}
	}
}

func fileAccessIn(token xml.Token) string {
	switch token := token.(type) {
	case xml.Directive:
		return "a DOCTYPE"
	case xml.ProcInst:
		return "a processing instruction"
	case xml.StartElement:
		loads := slices.Contains([]string{"include", "import", "redefine", "override", "externalRef"}, token.Name.Local)
		for _, a := range token.Attr {
			switch {
			case loads && (a.Name.Local == "href" || a.Name.Local == "schemaLocation"):
				return token.Name.Local
			case fileFunction.MatchString(a.Value):
				return "document()"
			case a.Value == "http://exslt.org/dynamic" || a.Value == "http://icl.com/saxon":
				return a.Value
			}
		}
	}
	return ""
}
