package selector

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

const quoted = `"[^"]*"|'[^']*'`

// The productions are those of XML 1.0, sections 2.8, 3.3 and 4.2.
var (
	internalSubset = regexp.MustCompile(`(?s)^DOCTYPE(?:[^\["']|` + quoted + `)*\[(.*)\]\s*$`)
	markup         = regexp.MustCompile(`^\s*<!(ENTITY|ATTLIST|ELEMENT|NOTATION)\s((?:[^>"']|` + quoted + `)*)>`)
	generalEntity  = regexp.MustCompile(`^\s*([^\s%]+)\s+(` + quoted + `)?`)
)

// readDoctype returns the entities that a DOCTYPE declares as plain text. It leaves
// out the others, so that only a document that uses one is unreadable. Like any
// processor that does not validate, it never loads an external DTD.
func readDoctype(directive xml.Directive) (entities map[string]string, err error) {
	if len(directive) > maxDoctype {
		return nil, fmt.Errorf("the body's DOCTYPE is over %d KiB", maxDoctype>>10)
	}
	subset := internalSubset.FindSubmatch(directive)
	if subset == nil {
		return nil, nil //nolint:nilnil // a nil map has no entities
	}
	entities, declared := map[string]string{}, map[string]bool{}
	for rest := string(bytes.TrimSpace(subset[1])); rest != ""; {
		found := markup.FindStringSubmatch(rest)
		if found == nil {
			return nil, errors.New("the body's DOCTYPE uses a parameter entity, or has something other than declarations")
		}
		rest = rest[len(found[0]):]
		if found[1] == "ATTLIST" && strings.ContainsAny(found[2], `"'`) {
			return nil, errors.New("the body's DOCTYPE gives an attribute a default value")
		}
		// The first declaration of a name is the one that counts.
		if entity := generalEntity.FindStringSubmatch(found[2]); found[1] == "ENTITY" && entity != nil && !declared[entity[1]] {
			declared[entity[1]] = true
			if text, ok := plainText(entity[2]); ok {
				entities[entity[1]] = text
			}
		}
	}
	return entities, nil
}

// plainText returns what an entity's quoted value stands for, unless that has markup or other entities.
func plainText(value string) (text string, ok bool) {
	if value == "" || strings.ContainsAny(value, "<%") {
		return "", false
	}
	if err := xml.Unmarshal([]byte("<a>"+value[1:len(value)-1]+"</a>"), &text); err != nil {
		return "", false
	}
	// Character references are replaced at the declaration, so they can spell markup.
	return text, !strings.Contains(value, "&#") || !strings.ContainsAny(text, "<&")
}

// maxEntityGrowth is a bound, known before any is replaced, on the bytes that entities add to a body.
func maxEntityGrowth(body []byte, entities map[string]string) int64 {
	longest := 0
	for _, text := range entities {
		longest = max(longest, len(text))
	}
	return int64(longest) * int64(bytes.Count(body, []byte("&")))
}
