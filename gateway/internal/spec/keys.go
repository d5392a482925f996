package spec

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluicemq/sluice/core/policy"
	"github.com/sluicemq/sluice/core/seal"
	"github.com/sluicemq/sluice/gateway/config"
)

const maxKeyFile = 4096

// These keep a key that is pasted in the wrong place out of errors: it is longer than any
// name, and does not end as a path does.
var (
	keyName  = regexp.MustCompile(`^[\w.-]{1,40}$`)
	endOfKey = regexp.MustCompile(`(=|[[:xdigit:]]{64})$`)
)

type keySettings struct {
	Key  string `yaml:"key" setting:"secret,shorthand" doc:"The key, best as a variable: 32 bytes in base64 or hexadecimal, as sluice key new makes it."`
	File string `yaml:"file" setting:"path" doc:"A file outside the data folder that holds the key, in place of key."`
}

func (s keySettings) load(data string) (*seal.Key, error) {
	switch {
	case (s.Key == "") == (s.File == ""):
		return nil, errors.New("give either a key or a file")
	case s.File == "":
		return seal.Parse(s.Key)
	case within(data, s.File):
		return nil, fmt.Errorf("%s is in the data folder, so a copy of that would hold the key too; move it elsewhere", s.File)
	}
	file, err := os.Open(s.File)
	if err != nil && endOfKey.MatchString(s.File) {
		return nil, errors.New("file: takes a path, and this is a key; write key: in its place")
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(encoding.Nop.NewDecoder())), maxKeyFile))
	if err != nil {
		return nil, err
	}
	key, err := seal.Parse(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s holds no key: %w", s.File, err)
	}
	return key, nil
}

// within reports whether a file lies in a folder, by whatever links it is named.
func within(folder, file string) bool {
	outer, err := os.Stat(folder)
	if err != nil {
		return false
	}
	for file, _ = filepath.EvalSymlinks(file); file != filepath.Dir(file); {
		file = filepath.Dir(file)
		if each, err := os.Stat(file); err == nil && os.SameFile(outer, each) {
			return true
		}
	}
	return false
}

// loadKeys fills c.Keys.
func (c *Config) loadKeys() {
	c.Keys = map[string]*seal.Key{}
	names, byID := slices.Sorted(maps.Keys(c.Settings.Keys)), map[seal.ID]string{}
	for _, name := range names {
		at := c.file.Key("encryption_keys")
		if isBadKeyName(name) {
			at.Faultf("a key's name has 1 to 40 letters, digits, dots, dashes and underscores, and is not off")
			return
		}
		switch key, err := c.Settings.Keys[name].load(c.Settings.Data); {
		case err != nil:
			at.Key(name).Faultf("%v", err)
		case byID[key.ID()] != "":
			at.Key(name).Faultf("this is the same key as %s; make another with sluice key new", byID[key.ID()])
		default:
			c.Keys[name], byID[key.ID()] = key, name
		}
	}
}

// checkEncrypt checks the name by which a destination refers to a key.
func (c *checker) checkEncrypt(at config.Section, name string) {
	at = at.Key("encrypt")
	keys := c.set.Settings.Keys
	_, known := keys[name]
	switch {
	case name == "" && at.Present():
		c.faultf(at, "is empty; name one of encryption_keys, or write off")
	case name == "" || name == policy.NoEncryption || known:
	case len(keys) == 0:
		c.faultf(at, "takes the name of a key, and the configuration file has no encryption_keys")
	default:
		c.faultf(at, "takes off, or the name of one of encryption_keys: %s", strings.Join(slices.DeleteFunc(slices.Sorted(maps.Keys(keys)), isBadKeyName), ", "))
	}
}

func isBadKeyName(name string) bool { return !keyName.MatchString(name) || name == policy.NoEncryption }

func (c *Config) keyIDs() map[string]string {
	ids := map[string]string{}
	for name, key := range c.Keys {
		ids[name] = key.ID().String()
	}
	return ids
}
