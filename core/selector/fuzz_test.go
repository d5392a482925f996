package selector

import (
	"strings"
	"testing"

	"github.com/sluicemq/sluice/core/message"
)

func FuzzSelector(f *testing.F) {
	body := order().Message.Body
	for _, group := range []map[truth][]string{answers, xpathAnswers} {
		for _, answer := range []truth{yes, no, unknown} {
			for _, text := range group[answer] {
				f.Add(text, "10", body)
			}
		}
	}
	for text := range refusals {
		f.Add(text, "-1.5e3", []byte(`<?xml version="1.0" encoding="latin1"?><s:a xmlns:s="u">b<![CDATA[c]]><!--d--></s:a>`))
	}
	f.Add("XPATH '/a'", "", []byte(`<!DOCTYPE a [<!ENTITY e "&#233;"><!ATTLIST a b ID #IMPLIED>]><a>&e;</a>`))
	f.Fuzz(func(t *testing.T, text, weight string, body []byte) {
		s, err := Parse(text)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "invalid selector") {
				t.Fatalf("unexplained error: %v", err)
			}
			return
		}
		subject := order()
		subject.Message.Properties.Set("weight", message.Text(weight))
		subject.Message.Body = body
		matches, undecided := s.Decide(subject)
		if quickly, known := s.MatchesQuickly(subject); known && (quickly != matches || undecided != nil) {
			t.Fatalf("the quick answer is %v, and the full one %v, %v", quickly, matches, undecided)
		}
		if s == nil {
			return
		}
		if mustParse(t, s.String()).Matches(subject) != matches {
			t.Fatal("the selector's own text gives another answer")
		}
		negation, err := Parse("NOT (" + text + ")")
		if err != nil {
			if !strings.Contains(err.Error(), "nested over") && len(text) < maxLength-len("NOT ()") {
				t.Fatalf("the selector cannot be negated: %v", err)
			}
		} else if matches && negation.Matches(subject) {
			t.Fatal("both the selector and its negation match")
		}
	})
}
