package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
)

// A record is all the runs of one workload in one invocation, so a ratio never
// compares figures that were taken at different times.
type record struct {
	Workload string  `json:"workload"`
	Title    string  `json:"title"`
	Charted  string  `json:"charted,omitempty"`
	Growth   bool    `json:"growth,omitempty"`
	Scale    float64 `json:"scale"`
	// Results start with Sluice's, or with those at the smaller size.
	Results []result `json:"results"`
}

func (r record) title() string {
	switch {
	case r.Growth:
		return fmt.Sprintf("%s: %s and %s", r.Title, r.Results[0].Broker, r.Results[1].Broker)
	case r.Scale != 1:
		return fmt.Sprintf("%s, scaled by %g", r.Title, r.Scale)
	}
	return r.Title
}

// replaceRecord keeps the records in the order of the workloads.
func replaceRecord(records []record, fresh record) []record {
	records = append(slices.DeleteFunc(records, func(r record) bool { return r.Workload == fresh.Workload }), fresh)
	place := func(r record) int {
		return slices.IndexFunc(workloads, func(w workload) bool { return w.name == r.Workload })
	}
	slices.SortStableFunc(records, func(a, b record) int { return cmp.Compare(place(a), place(b)) })
	return records
}

// readRecords gives none if there is no such file yet, or no path.
func readRecords(path string) (records []record, err error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err == nil {
		err = json.Unmarshal(text, &records)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the results in %s: %w", path, err)
	}
	return records, nil
}

func writeRecords(path string, records []record) error {
	if path == "" {
		return nil
	}
	text, err := json.Marshal(records)
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}
