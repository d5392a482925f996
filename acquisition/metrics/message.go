package metrics

import (
	"encoding/json"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sluicemq/sluice/acquisition"
	"github.com/sluicemq/sluice/core/message"
)

// maxPropertyBytes keeps a message's headers well within the 64 KiB that a
// frame may have. The body always holds every figure.
const maxPropertyBytes = 32 << 10

type body struct {
	Time    time.Time                     `json:"time"`
	Source  string                        `json:"source"`
	Metrics map[string]message.Properties `json:"metrics"`
}

func (s *source) messages(now time.Time, all []acquisition.Figures) ([]*message.Message, error) {
	slices.SortFunc(all, func(a, b acquisition.Figures) int { return strings.Compare(a.Name, b.Name) })
	groups := [][]acquisition.Figures{all}
	if s.each {
		groups = slices.Collect(slices.Chunk(all, 1))
	}
	messages := make([]*message.Message, len(groups))
	for i, group := range groups {
		content := body{Time: now.UTC().Truncate(time.Millisecond), Source: s.name, Metrics: map[string]message.Properties{}}
		for _, figures := range group {
			content.Metrics[figures.Name] = figures.Values
		}
		encoded, err := json.Marshal(content)
		if err != nil {
			return nil, err
		}
		messages[i] = &message.Message{ContentType: "application/json", BodyKind: message.TextBody, Properties: s.properties(group), Body: encoded}
	}
	return messages, nil
}

func (s *source) properties(group []acquisition.Figures) (properties message.Properties) {
	if s.each {
		properties.Set("metric_name", message.String(group[0].Name))
	}
	room := maxPropertyBytes
	for _, figures := range group {
		for _, p := range figures.Values {
			if _, numeric := p.Value.Float(); !numeric {
				continue
			}
			switch {
			case s.each:
			case p.Name == sampleValue:
				p.Name = figures.Name
			default:
				p.Name = figures.Name + "_" + p.Name
			}
			p.Name = identifier(p.Name)
			_, taken := properties.Get(p.Name)
			room -= len(p.Name) + len(p.Value.String()) + 10
			if room < 0 || taken || len(p.Name) > message.MaxNameLength {
				properties.Set("metrics_truncated", message.Bool(true))
			} else {
				properties = append(properties, p)
			}
		}
	}
	return properties
}

var notIdentifier = regexp.MustCompile(`[^\pL\pN_]+`)

// identifier turns a name into one that a selector can spell.
func identifier(name string) string {
	return strings.Join(strings.Fields(notIdentifier.ReplaceAllString(name, " ")), "_")
}

// add appends a number, as an integer if it is whole. JSON has no NaN and no
// infinity, so those are left out.
func add(values *message.Properties, name string, n float64) {
	switch {
	case math.IsNaN(n), math.IsInf(n, 0):
	case n == math.Trunc(n) && math.Abs(n) <= 1<<53:
		values.Set(name, message.Int(int64(n)))
	default:
		values.Set(name, message.Float(n))
	}
}
