package untyped

import (
	"math"
	"testing"

	"github.com/sluicemq/sluice/core/message"
)

func TestReadsDecimalNumbersAndBooleansOnly(t *testing.T) {
	cases := map[string]message.Value{
		"0": message.Int(0), "010": message.Int(10), "+7": message.Int(7), "-7": message.Int(-7),
		"9223372036854775807": message.Int(math.MaxInt64), "-9223372036854775808": message.Int(math.MinInt64),
		"9223372036854775808": message.Float(1 << 63), "1.50": message.Float(1.5), ".5": message.Float(.5),
		"5.": message.Float(5), "1.0E+25": message.Float(1e25), "true": message.Bool(true), "False": message.Bool(false),
	}
	for _, text := range []string{"", "-", ".", "e5", "1e", "1e999", "0x10", "1_0", "1,5", " 1", "NaN", "Inf", "yes", "1.2.3"} {
		cases[text] = message.Value{}
	}
	for text, want := range cases {
		if got := Read(text); got != want {
			t.Errorf("Read(%q) = %#v, want %#v", text, got, want)
		}
	}
}
