package route

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core/message"
)

// hashed binds targets that are written NAME=KEY.
func hashed(t *testing.T, kind Kind, targets string) *Router[string] {
	r := NewHash(kind, func(target string) string { return target[:strings.Index(target, "=")] })
	for target := range strings.FieldsSeq(targets) {
		if err := r.Add(target[strings.Index(target, "=")+1:], nil, target); err != nil {
			t.Fatal(err)
		}
	}
	return r
}

// picks returns the initial of the target of each of the keys 0 to count-1.
func picks(t *testing.T, r *Router[string], count int) string {
	var initials []byte
	for key := range count {
		got := r.Route(strconv.Itoa(key), nil, nil)
		if len(got) != 1 {
			t.Fatalf("key %d went to %v", key, got)
		}
		initials = append(initials, got[0][0])
	}
	return string(initials)
}

func TestKeysKeepTheirTargetsFromReleaseToRelease(t *testing.T) {
	for kind, want := range map[Kind]string{ConsistentHash: "aaccacaccbccccbccccacaccccccaaac", ModulusHash: "bcbacbbbacabbbcbabcbaccbbbccccab"} {
		for _, order := range []string{"a=1 b=1 c=2", "c=2 a=1 b=1"} {
			if got := picks(t, hashed(t, kind, order), 32); got != want {
				t.Errorf("%s with %s picks %s", kind, order, got)
			}
		}
	}
}

func TestTargetsGetTheirShares(t *testing.T) {
	const keys = 40_000
	for _, c := range []struct {
		kind    Kind
		targets string
		shares  []float64
	}{
		{ConsistentHash, "a=1 b=1 c=1 d=1", []float64{0.25, 0.25, 0.25, 0.25}},
		{ConsistentHash, "a=1 b=1 c=+3 d=05", []float64{0.1, 0.1, 0.3, 0.5}},
		{ConsistentHash, "a=250000 b=1000000", []float64{0.2, 0.8}},
		{ConsistentHash, "a=1 a=3 b=1", []float64{0.75, 0.25}},
		{ModulusHash, "a= b=x c=9 d=", []float64{0.25, 0.25, 0.25, 0.25}},
		{ModulusHash, "a=x a=y b=x c=x", []float64{0.5, 0.25, 0.25}},
	} {
		got := picks(t, hashed(t, c.kind, c.targets), keys)
		for i, want := range c.shares {
			if share := float64(strings.Count(got, string(rune('a'+i)))) / keys; math.Abs(share-want) > 0.01 {
				t.Errorf("%s with %s gives %c %.3f of the keys, want %v", c.kind, c.targets, 'a'+i, share, want)
			}
		}
	}
}

func TestABindingMovesOnlyItsOwnKeys(t *testing.T) {
	r := hashed(t, ConsistentHash, "a=1 b=2 c=2 d=7")
	with := picks(t, r, 5000)
	for _, target := range []string{"a=1", "b=2", "d=7"} {
		r.Remove(target[2:], target)
		for key, now := range []byte(picks(t, r, 5000)) {
			if now == target[0] || now != with[key] && with[key] != target[0] {
				t.Fatalf("without %s, key %d moved from %c to %c", target, key, with[key], now)
			}
		}
		if err := r.Add(target[2:], nil, target); err != nil || picks(t, r, 5000) != with {
			t.Fatalf("%s did not get its keys back: %v", target, err)
		}
	}
}

func TestAHashWithNoTargetsRoutesNowhere(t *testing.T) {
	for _, kind := range []Kind{ConsistentHash, ModulusHash} {
		r := hashed(t, kind, "a=1 b=2")
		r.Remove("1", "a=1")
		r.Remove("2", "b=2")
		if got := r.Route("key", nil, []string{"earlier"}); !slices.Equal(got, []string{"earlier"}) {
			t.Errorf("%s routes to %v", kind, got)
		}
	}
}

func TestAWeightIsAPositiveInteger(t *testing.T) {
	for key, want := range map[string]string{
		"": "an integer", "x": "an integer", " 1": "an integer", "1.5": "an integer", "0": "greater than 0", "-1": "greater than 0",
		"1000001": "at most 1000000", strings.Repeat("9", 30): "at most 1000000",
	} {
		if err := ConsistentHash.CheckBinding(key, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the key %q gives %v", key, err)
		}
	}
}

func TestWhatIsHashed(t *testing.T) {
	full := &message.Message{ID: "id", CorrelationID: "order", Timestamp: time.UnixMilli(7900), Properties: message.Properties{{Name: "n", Value: message.Int(5)}}}
	for in, want := range map[HashInput]string{
		{Header: "n"}: "5", {Property: "message_id"}: "id", {Property: "correlation_id"}: "order", {Property: "timestamp"}: "7",
	} {
		if got, lacking := in.Of(full, "key"), in.Of(&message.Message{}, "key"); got != want || lacking != "" || in.Validate() != nil {
			t.Errorf("%+v hashes %q, and %q of an empty message", in, got, lacking)
		}
	}
}
