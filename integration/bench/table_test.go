package main

import (
	"encoding/xml"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func measured(rate, delay float64) []figure {
	return []figure{more("rate", rate), less("delay", delay)}
}

func sample(workload, charted string) record {
	return record{Workload: workload, Title: "Work", Charted: charted, Scale: 1, Results: []result{
		{"Sluice", [][]figure{measured(9000, 1), measured(1000, 8), measured(6000, 2)}},
		{"Other", [][]figure{measured(1000, 0.5), measured(3000, 1.5)}},
		{"Fast & late", [][]figure{measured(4000, 10)}},
	}}
}

func TestTableGivesMediansAndRatiosThatFavourTheBetterBroker(t *testing.T) {
	growth := record{Title: "Queues", Growth: true, Results: []result{{"10", [][]figure{measured(5, 2)}}, {"100", [][]figure{measured(5, 3)}}}}
	got := markdown([]record{sample("amqp", ""), growth})
	for _, want := range []string{
		"| Work | rate | 6,000 (1,000 to 9,000) | Other | 2,000 (1,000 to 3,000) | 3 |\n",
		"| Work | delay | 2 (1 to 8) | Other | 1 (0.5 to 1.5) | 0.5 |\n",
		"| Queues: 10 and 100 | delay | 2 | 3 | 1.5 |\n",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("got\n%swant in it\n%s", got, want)
		}
	}
}

func TestTheChartComparesWithTheBestPeer(t *testing.T) {
	var svg struct {
		Texts []string `xml:"text"`
	}
	if err := xml.Unmarshal([]byte(chart([]record{sample("amqp", "rate"), sample("stomp", ""), sample("latency", "delay")})), &svg); err != nil {
		t.Fatal(err)
	}
	want := []string{"Work", "rate", "6,000 Sluice", "4,000 Fast & late", "1.5×", "Work", "delay (less is better)", "2 Sluice", "1 Other", "0.5×"}
	if got := svg.Texts[2:]; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnotherInvocationReplacesOnlyItsOwnWorkloads(t *testing.T) {
	path := filepath.Join(t.TempDir(), "results.json")
	var records []record
	for _, r := range []record{sample("tls", "old"), sample("amqp", "kept"), sample("tls", "new")} {
		earlier, err := readRecords(path)
		records = replaceRecord(earlier, r)
		if err != nil || writeRecords(path, records) != nil {
			t.Fatal("cannot keep the results:", err)
		}
	}
	if len(records) != 2 || records[0].Charted != "kept" || records[1].Charted != "new" || markdown(records[:1]) != markdown([]record{sample("amqp", "")}) {
		t.Errorf("got %v", records)
	}
}

func TestTheSoakTellsASawToothFromALeak(t *testing.T) {
	sawTooth, leak := gauge{slack: 8}, gauge{slack: 8}
	for n := range 360 {
		level := float64(min(n, 100) + n%40)
		sawTooth.samples, leak.samples = append(sawTooth.samples, level), append(leak.samples, level+float64(n)/4)
	}
	if !sawTooth.level() || leak.level() {
		t.Errorf("a saw-tooth levels off: %t; a leak does: %t", sawTooth.level(), leak.level())
	}
}
