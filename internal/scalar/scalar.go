// Package scalar reads the text of a single setting, so that a value means the
// same in the configuration file and in a trigger's override. It is not API.
package scalar

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

var days = regexp.MustCompile(`^(\d+(?:\.\d+)?)d(.*)$`)

// Set gives v, which is text, a truth value, a duration or a number, the value
// that text spells. A number that is a size may have a unit.
func Set(v reflect.Value, text string, size bool) error {
	switch {
	case v.Kind() == reflect.String:
		v.SetString(text)
	case v.Kind() == reflect.Bool:
		word := slices.Index([]string{"false", "true", "no", "yes", "off", "on"}, strings.ToLower(text))
		if word < 0 {
			return errors.New("expected true or false")
		}
		v.SetBool(word%2 == 1)
	case v.Type() == reflect.TypeFor[time.Duration]():
		d, err := ParseDuration(text)
		v.SetInt(int64(d))
		return err
	case size:
		// The library drops commas, and would read 1,5GiB as fifteen.
		n, err := humanize.ParseBytes(text)
		if err != nil || strings.Contains(text, ",") || n > math.MaxInt64 || v.OverflowInt(int64(n)) {
			return errors.New("expected a size such as 64KiB or 1.5GiB")
		}
		v.SetInt(int64(n))
	case v.CanInt():
		n, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, v.Type().Bits())
		if errors.Is(err, strconv.ErrRange) {
			return fmt.Errorf("expected a whole number up to %d", uint64(1)<<(v.Type().Bits()-1)-1)
		} else if err != nil {
			return errors.New("expected a whole number")
		}
		v.SetInt(n)
	case v.CanUint():
		n, err := strconv.ParseUint(strings.ReplaceAll(text, "_", ""), 10, v.Type().Bits())
		if err != nil {
			return fmt.Errorf("expected a whole number from 0 to %d", uint64(math.MaxUint64)>>(64-v.Type().Bits()))
		}
		v.SetUint(n)
	case v.CanFloat():
		f, err := strconv.ParseFloat(text, v.Type().Bits())
		if err != nil || math.IsNaN(f) || math.IsInf(f, 0) {
			return errors.New("expected a number such as 2 or 1.5")
		}
		v.SetFloat(f)
	default:
		panic("scalar: a setting cannot be of type " + v.Type().String())
	}
	return nil
}

// ParseDuration reads what time.ParseDuration does, and days, as in 7d or 1d12h.
// It refuses a negative duration.
func ParseDuration(text string) (time.Duration, error) {
	invalid := errors.New("expected a duration such as 500ms, 30s, 5m, 2h or 7d")
	hours, rest := "0", text
	if parts := days.FindStringSubmatch(text); parts != nil {
		hours, rest = parts[1]+"h", "0s"+parts[2]
	}
	whole, wholeErr := time.ParseDuration(hours)
	part, partErr := time.ParseDuration(rest)
	if wholeErr != nil || partErr != nil || part < 0 || whole > (math.MaxInt64-part)/24 {
		return 0, invalid
	}
	return 24*whole + part, nil
}
