package mail

import (
	"bytes"
	netmail "net/mail"
	"regexp"
	"slices"
	"strings"
	"time"
)

// The charset may be followed by a language (RFC 2231 section 5).
var encodedWord = regexp.MustCompile(`=\?([^?*\s]+)(?:\*[^?\s]*)?\?([bBqQ])\?([^?]*)\?=`)

// decodeWords decodes RFC 2047 text. Unlike mime.WordDecoder it joins words that
// split a character between them, and takes raw 8-bit bytes in a word.
func decodeWords(text, mailCharset string) string {
	var out, pending []byte
	var charset string
	flush := func() {
		if len(pending) > 0 {
			out, pending = append(out, decodeText(pending, charset)...), nil
		}
	}
	for strings.Contains(text, "=?") {
		at := encodedWord.FindStringSubmatchIndex(text)
		if at == nil {
			break
		}
		between, label, payload := text[:at[0]], text[at[2]:at[3]], []byte(text[at[6]:at[7]])
		var err error
		if strings.EqualFold(text[at[4]:at[5]], "q") {
			payload = appendUnescaped(nil, bytes.ReplaceAll(payload, []byte("_"), []byte(" ")), '=')
		} else {
			payload, err = decodeBase64(payload)
			if err != nil {
				payload = []byte(text[at[0]:at[1]])
			}
		}
		if charset != "" && strings.Trim(between, " \t") == "" {
			between = ""
		}
		if between != "" || !strings.EqualFold(label, charset) {
			flush()
		}
		out = append(out, toUTF8([]byte(between), mailCharset)...)
		charset, pending, text = label, append(pending, payload...), text[at[1]:]
	}
	flush()
	return string(out) + toUTF8([]byte(text), mailCharset)
}

// addresses returns the bare addresses in a list. Unlike net/mail it makes do
// with any display name, so that one odd entry does not cost the whole list.
func addresses(list, mailCharset string) []string {
	list = toUTF8([]byte(list), mailCharset)
	if !strings.Contains(list, "@") {
		list = decodeWords(list, "") // some programs encode the address with the name
	}
	found := scanAddresses(list)
	// A word without a domain is a local user, or half of an unquoted "Doe, Jane".
	if local := func(address string) bool { return !strings.Contains(address, "@") }; strings.Contains(list, "@") {
		found = slices.DeleteFunc(found, local)
	}
	return found
}

func scanAddresses(list string) []string {
	found := []string{}
	var bare []byte
	bracketed := false
	end := func() {
		if address := bareAddress(string(bare)); address != "" && !bracketed {
			found = append(found, address)
		}
		bare, bracketed = bare[:0], false
	}
	closes := strings.LastIndexByte(list, '>')
	for i := 0; i < len(list); i++ {
		switch c := list[i]; {
		case c == '"' || c == '[':
			n := enclosed(list[i:])
			bare = append(bare, list[i:i+n]...)
			i += n - 1
		case c == '(':
			i += enclosed(list[i:]) - 1
		case c == '<' && i < closes:
			inside, _, _ := strings.Cut(list[i+1:], ">")
			i += len(inside) + 1
			if strings.HasPrefix(inside, "@") {
				_, inside, _ = strings.Cut(inside, ":") // a source route
			}
			inside = strings.Trim(stripComments(inside), " \t<")
			if inside != "" {
				found = append(found, inside)
			}
			bracketed = true
		case c == ':':
			bare = bare[:0] // a group's name
		case c == ',' || c == ';':
			end()
		case c != '<':
			bare = append(bare, c)
		}
	}
	end()
	return found
}

// bareAddress drops a name that stands before an address without brackets.
func bareAddress(text string) string {
	text = strings.TrimSpace(text)
	if at := strings.LastIndexByte(text, '@'); at > 0 && text[at-1] != '"' {
		local, domain := strings.Fields(text[:at]), strings.Fields(text[at+1:])
		if len(local) > 0 && len(domain) > 0 {
			return strings.Trim(local[len(local)-1]+"@"+domain[0], `"<>`)
		}
	}
	return text
}

// enclosed returns the length of the quoted string, comment or domain literal
// that text starts with. One that is never closed is all of text.
func enclosed(text string) int {
	closer := `")]`[strings.IndexByte(`"([`, text[0])]
	for i, depth := 1, 1; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == closer:
			depth--
			if depth == 0 {
				return i + 1
			}
		case c == '(' && closer == ')':
			depth++
		}
	}
	return len(text)
}

func stripComments(text string) string {
	var out strings.Builder
	for {
		i := strings.IndexAny(text, `("`)
		if i < 0 {
			return out.String() + text
		}
		end := i + enclosed(text[i:])
		if text[i] == '"' {
			i = end
		}
		out.WriteString(text[:i])
		text = text[end:]
	}
}

// zones are the names that RFC 5322 section 4.3 defines. Go takes a name for UTC
// unless it is the machine's own zone.
var zones = map[string]string{
	"EDT": "-0400", "EST": "-0500", "CDT": "-0500", "CST": "-0600",
	"MDT": "-0600", "MST": "-0700", "PDT": "-0700", "PST": "-0800",
	"UT": "+0000", "UTC": "+0000", "GMT": "+0000", "Z": "+0000",
}

func parseDate(text string) time.Time {
	words := strings.Fields(strings.Replace(stripComments(text), ",", ", ", 1))
	if len(words) == 0 {
		return time.Time{}
	}
	if last := &words[len(words)-1]; zones[*last] != "" {
		*last = zones[*last]
	}
	text = strings.Join(words, " ")
	date, err := netmail.ParseDate(text)
	// What scripts write in its place.
	for _, layout := range []string{time.RFC3339, "Mon, 2 Jan 2006 15:04:05", time.ANSIC, time.DateTime} {
		if err != nil {
			date, err = time.Parse(layout, text)
		}
	}
	return date.UTC()
}
