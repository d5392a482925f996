package config

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

var (
	durationType = reflect.TypeFor[time.Duration]()

	// reference matches an escaped $${, and whatever else starts with ${.
	reference = regexp.MustCompile(`\$\$\{|\$\{[^}]*\}?`)
	variable  = regexp.MustCompile(`(?s)^\$\{([A-Za-z_]\w*)(:-.*)?\}$`)
	days      = regexp.MustCompile(`^(\d+(?:\.\d+)?)d(.*)$`)
)

// Text returns a single value with its variables filled in, or records a fault.
// Variables are filled in after parsing, so their content is never read as YAML.
func (s Section) Text() (text string, ok bool) {
	switch {
	case s.node == nil || s.node.kind == nullNode:
		s.Faultf("a value is missing; write text that starts with # or &, and the word null, in quotes")
		return "", false
	case s.node.kind != scalarNode:
		s.Faultf("expected a single value; write text that starts with { or [, or has a colon and a space, in quotes")
		return "", false
	}
	ok = true
	text = reference.ReplaceAllStringFunc(s.node.text, func(written string) string {
		if written == "$${" {
			return "${"
		}
		parts := variable.FindStringSubmatch(written)
		if parts == nil {
			s.Faultf("a variable is written ${NAME} or ${NAME:-default}; write $${ for the text ${")
			ok = false
			return ""
		}
		value, set := os.LookupEnv(parts[1])
		if fallback, has := strings.CutPrefix(parts[2], ":-"); has && value == "" {
			return fallback
		}
		if !set {
			s.Faultf("the environment variable %s is not set", parts[1])
			ok = false
		}
		return value
	})
	fmt.Fprintf(s.file.trace, "%q %q\n", s.path, text)
	return text, ok
}

func (s Section) decodeScalar(v reflect.Value, f field) {
	text, ok := s.Text()
	if !ok {
		return
	}
	if text == "" && f.is("required") {
		s.Faultf("the value is empty")
		return
	}
	if text != "" && f.is("path") {
		if !filepath.IsAbs(text) {
			text = filepath.Join(s.file.dir, text)
		}
		if info, err := os.Stat(text); err == nil && info.Mode().IsRegular() {
			fmt.Fprintln(s.file.trace, info.ModTime().UnixNano(), info.Size())
		}
	}
	hidden := f.is("secret") || reference.MatchString(s.node.text)
	custom, isCustom := reflect.TypeAssert[encoding.TextUnmarshaler](v.Addr())
	var err error
	if allowed := strings.Split(f.tag.Get("enum"), ","); allowed[0] != "" && !slices.Contains(allowed, text) {
		err = fmt.Errorf("expected one of %s", strings.Join(allowed, ", "))
	} else if isCustom {
		if err = custom.UnmarshalText([]byte(text)); err != nil {
			s.Faultf("%s", conceal(err.Error(), text, hidden))
		}
		return
	} else {
		err = setScalar(v, text, f.is("size"))
	}
	if err != nil && hidden {
		s.Faultf("%v", err)
	} else if err != nil {
		s.Faultf("%v, not %.60q", err, text)
	}
}

func conceal(complaint, value string, hidden bool) string {
	if !hidden || value == "" {
		return complaint
	}
	return strings.NewReplacer(strconv.Quote(value), "the value", value, "the value").Replace(complaint)
}

func setScalar(v reflect.Value, text string, size bool) error {
	switch {
	case v.Kind() == reflect.String:
		v.SetString(text)
	case v.Kind() == reflect.Bool:
		word := slices.Index([]string{"false", "true", "no", "yes", "off", "on"}, strings.ToLower(text))
		if word < 0 {
			return errors.New("expected true or false")
		}
		v.SetBool(word%2 == 1)
	case v.Type() == durationType:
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
		panic("config: a setting cannot be of type " + v.Type().String())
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
