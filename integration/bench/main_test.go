package main

import (
	"slices"
	"testing"
)

func TestAnOlderBinaryTakesTurnsInEveryKindOfWorkload(t *testing.T) {
	*older = "/old/sluice"
	defer func() { *older = "" }()
	for _, w := range workloads {
		sides := w.sides()
		ours, theirs := sides[0], sides[1]
		if ours.binary != "" || theirs.binary != *older || theirs.measure == nil || ours.program != nil && theirs.program == ours.program {
			t.Errorf("%s compares %+v with %+v", w.name, ours, theirs)
		}
		if slices.ContainsFunc(sides[2:], func(peer *side) bool { return peer.binary != "" }) {
			t.Errorf("%s gives a peer the older binary", w.name)
		}
	}
}

func TestEachNameChoosesOneWorkload(t *testing.T) {
	for _, w := range workloads {
		if list, err := choose(w.name); err != nil || len(list) != 1 {
			t.Errorf("%q chooses %d workloads: %v", w.name, len(list), err)
		}
	}
}
