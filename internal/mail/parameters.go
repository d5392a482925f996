package mail

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// A piece is a parameter's value, or a numbered part of it (RFC 2231).
type piece struct {
	number   int
	text     string
	extended bool // percent-encoded; the first piece then starts with a charset
}

// parseParameters reads a Content-Type or Content-Disposition into its first
// word and its decoded parameters, with names in lower case. Unlike
// mime.ParseMediaType it takes unquoted spaces and 8-bit bytes, repeated names
// and any charset.
func parseParameters(field, mailCharset string) (string, map[string]string) {
	if field == "" {
		return "", nil
	}
	if strings.HasPrefix(field, "=?") { // some programs encode the whole field
		field = decodeWords(field, mailCharset)
	}
	first, rest := field, ""
	if i := strings.IndexAny(field, "; \t("); i >= 0 {
		first, rest = field[:i], field[i:]
	}
	if strings.Contains(first, "=") {
		first, rest = "", field
	}
	values, split := map[string]string{}, map[string][]piece{}
	for strings.Contains(rest, "=") {
		var name, value string
		name, rest, _ = strings.Cut(rest, "=")
		name = strings.ToLower(strings.TrimSpace(name))
		name = name[strings.LastIndexAny(name, "; \t)")+1:]
		value, rest = cutValue(rest, strings.Contains(name, "name"))

		name, suffix, starred := strings.Cut(name, "*")
		digits, extended := strings.CutSuffix(suffix, "*")
		number, _ := strconv.Atoi(digits) // a lone star is piece 0
		switch {
		case starred:
			split[name] = append(split[name], piece{number, value, extended || suffix == ""})
		case values[name] != "":
		case name == "boundary":
			values[name] = strings.TrimRight(value, " \t")
		default:
			values[name] = strings.TrimSpace(decodeWords(value, mailCharset))
		}
	}
	for name, pieces := range split {
		values[name] = cmp.Or(strings.TrimSpace(joinPieces(pieces, mailCharset)), values[name])
	}
	return strings.ToLower(toUTF8([]byte(strings.Trim(first, `"'`)), "")), values
}

// cutValue lets an unquoted file name run to the semicolon, spaces and all.
func cutValue(text string, fileName bool) (value, rest string) {
	text = strings.TrimLeft(text, " \t")
	if strings.HasPrefix(text, `"`) {
		n := enclosed(text)
		return unquote.Replace(strings.TrimSuffix(text[1:n], `"`)), text[n:]
	}
	ends := "; \t"
	if fileName {
		ends = ";"
	}
	if i := strings.IndexAny(text, ends); i >= 0 {
		text, rest = text[:i], text[i:]
	}
	return strings.TrimRight(text, " \t"), rest
}

// unquote keeps any other backslash, as in the paths that Windows programs send.
var unquote = strings.NewReplacer(`\\`, `\`, `\"`, `"`)

func joinPieces(pieces []piece, mailCharset string) string {
	slices.SortStableFunc(pieces, func(a, b piece) int { return cmp.Compare(a.number, b.number) })
	pieces = slices.CompactFunc(pieces, func(a, b piece) bool { return a.number == b.number })
	var data []byte
	var charset string
	for i, p := range pieces {
		if !p.extended {
			data = append(data, p.text...)
			continue
		}
		if fields := strings.SplitN(p.text, "'", 3); i == 0 && len(fields) == 3 {
			charset, p.text = fields[0], strings.Trim(fields[2], `"`)
		}
		data = appendUnescaped(data, []byte(p.text), '%')
	}
	if charset == "" {
		return decodeWords(string(data), mailCharset)
	}
	return string(decodeText(data, charset))
}
