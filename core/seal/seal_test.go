package seal

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
)

func TestABoxOpensOnlyWholeAndWithItsKey(t *testing.T) {
	text, plain := Generate(), []byte("attack at dawn")
	key := must(Parse(text))
	box := key.Seal(plain)
	if len(box) != len(plain)+Overhead || bytes.Contains(box, plain) || bytes.Equal(box, key.Seal(plain)) {
		t.Fatalf("the box is %x", box)
	}
	if got, err := must(Parse(" "+text+"\r\n")).Open([]byte(">"), box); err != nil || string(got) != ">attack at dawn" {
		t.Fatalf("opened %q, %v", got, err)
	}
	if _, err := must(Parse(Generate())).Open(nil, box); err == nil {
		t.Error("another key opens it")
	}
	for i := range box {
		changed := bytes.Clone(box)
		changed[i] ^= 1
		if _, err := key.Open(nil, changed); err == nil {
			t.Errorf("it opens with byte %d changed", i)
		}
		if _, err := key.Open(nil, box[:i]); err == nil {
			t.Errorf("it opens when cut to %d bytes", i)
		}
	}
}

func TestASaltIsRetired(t *testing.T) {
	key := must(Parse(Generate()))
	first := key.Seal(nil)
	key.left = 0
	if second := key.Seal(nil); bytes.Equal(first[:prefixSize], second[:prefixSize]) {
		t.Error("the salt is used again")
	}
	if _, err := key.Open(nil, first); err != nil {
		t.Error(err)
	}
}

func TestAKeyIsNeverPrinted(t *testing.T) {
	if shown := fmt.Sprintf("%+v %#[1]v", must(Parse(strings.Repeat("ab", keySize)))); strings.Contains(shown, "171 171") || strings.Contains(shown, "0xab, 0xab") {
		t.Error(shown)
	}
	for _, bad := range []string{"", "correct horse", Generate()[:40], strings.Repeat("ab", 16)} {
		if _, err := Parse(bad); err == nil || bad != "" && strings.Contains(err.Error(), bad) {
			t.Errorf("%q gives %v", bad, err)
		}
	}
}
