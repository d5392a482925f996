package selector

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	noEscape     rune = -1
	anyCharacter rune = -2
	// maxSearched is the most characters between two % when one of them is _.
	maxSearched = 256
)

// A pattern is the parts of a LIKE pattern that % separates. The first and the
// last are anchored; each of the others is taken at its leftmost place, so the
// text is read once.
type pattern []part

type part struct {
	characters []rune
	// A part in the middle is searched for as plain text or, if it has a _, by
	// the shift-and method: a character's mask has a bit for each place it fits.
	plain  string
	masks  map[rune]bitMask
	others bitMask
}

type bitMask [maxSearched / 64]uint64

func compilePattern(text string, escape rune) (pattern, error) {
	p := pattern{{}}
	escaped := false
	for _, r := range text {
		last := &p[len(p)-1]
		switch {
		case escaped:
			last.characters, escaped = append(last.characters, r), false
		case r == escape:
			escaped = true
		case r == '%':
			p = append(p, part{})
		case r == '_':
			last.characters = append(last.characters, anyCharacter)
		default:
			last.characters = append(last.characters, r)
		}
	}
	if escaped {
		return nil, errors.New("the pattern ends with its escape character")
	}
	for i := 1; i < len(p)-1; i++ {
		if err := p[i].prepareSearch(); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *part) prepareSearch() error {
	if !slices.Contains(p.characters, anyCharacter) {
		p.plain = string(p.characters)
		return nil
	}
	if len(p.characters) > maxSearched {
		return fmt.Errorf("between two %% signs, a pattern that uses _ may have at most %d characters", maxSearched)
	}
	p.masks = map[rune]bitMask{}
	for _, r := range p.characters {
		var mask bitMask
		for i, each := range p.characters {
			if each == r || each == anyCharacter {
				mask[i/64] |= 1 << (i % 64)
			}
		}
		p.masks[r] = mask
	}
	p.others = p.masks[anyCharacter]
	return nil
}

func (p pattern) matches(text string) bool {
	text, ok := p[0].cutPrefix(text)
	if len(p) == 1 {
		return ok && text == ""
	}
	for i := 1; ok && i < len(p)-1; i++ {
		text, ok = p[i].cutThrough(text)
	}
	return ok && p[len(p)-1].ends(text)
}

func (p *part) cutPrefix(text string) (rest string, ok bool) {
	for _, want := range p.characters {
		r, size := utf8.DecodeRuneInString(text)
		if size == 0 || want != r && want != anyCharacter {
			return "", false
		}
		text = text[size:]
	}
	return text, true
}

func (p *part) ends(text string) bool {
	for _, want := range slices.Backward(p.characters) {
		r, size := utf8.DecodeLastRuneInString(text)
		if size == 0 || want != r && want != anyCharacter {
			return false
		}
		text = text[:len(text)-size]
	}
	return true
}

// cutThrough returns what follows the part's first occurrence.
func (p *part) cutThrough(text string) (rest string, ok bool) {
	if p.masks == nil {
		_, rest, ok = strings.Cut(text, p.plain)
		return rest, ok
	}
	var matched bitMask // bit i: the part's first i+1 characters end here
	last := len(p.characters) - 1
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		text = text[size:]
		mask, named := p.masks[r]
		if !named {
			mask = p.others
		}
		carry := uint64(1)
		for i := range last/64 + 1 {
			matched[i], carry = (matched[i]<<1|carry)&mask[i], matched[i]>>63
		}
		if matched[last/64]>>(last%64)&1 == 1 {
			return text, true
		}
	}
	return "", false
}
