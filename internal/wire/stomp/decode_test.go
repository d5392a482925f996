package stomp

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core/message"
)

// decodeAll feeds stream to a decoder step bytes at a time, and describes each frame.
func decodeAll(v Version, stream string, step int) (frames []string, err error) {
	d := Decoder{Version: v, MaxBody: 100}
	var (
		f      Frame
		buffer []byte
	)
	for chunk := range slices.Chunk([]byte(stream), step) {
		buffer = append(buffer, chunk...)
		for {
			n, err := d.Decode(buffer, &f)
			if err != nil {
				return frames, err
			}
			buffer = buffer[n:]
			if f.Command == "" {
				break
			}
			frames = append(frames, fmt.Sprintf("%s %q %q", f.Command, f.Headers, f.Body))
		}
	}
	return frames, nil
}

func decodeOne(t *testing.T, v Version, data []byte) *Frame {
	t.Helper()
	d, f := Decoder{Version: v, MaxBody: len(data)}, new(Frame)
	if n, err := d.Decode(data, f); err != nil || n != len(data) || f.Command == "" {
		t.Fatalf("%q is not one frame: %d bytes used, error %v", data, n, err)
	}
	return f
}

var wellFormed = []struct {
	name    string
	version Version
	stream  string
	want    string
}{
	{"no headers", V10, "CONNECT\n\n\x00", `CONNECT [] ""`},
	{"padding between frames", V12, "\n\r\nBEGIN\n\n\x00\x00\n\nABORT\n\n\x00\n", `BEGIN [] ""|ABORT [] ""`},
	{"CR LF", V12, "SEND\r\na:b\r\ncontent-length:1\r\n\r\nx\x00", `SEND [{"a" "b"} {"content-length" "1"}] "x"`},
	{"CR LF before a version is agreed", V10, "STOMP\r\na:b\r\n\r\n\x00", `STOMP [{"a" "b"}] ""`},
	{"CR is data on 1.1", V11, "SEND\na:b\r\n\n\x00", `SEND [{"a" "b\r"}] ""`},
	{"binary body", V11, "SEND\ncontent-length:3\n\n\x00\n\x00\x00", `SEND [{"content-length" "3"}] "\x00\n\x00"`},
	{"first header wins", V12, "SEND\ncontent-length:1\na:1\na:2\ncontent-length:x\n\nx\x00", `SEND [{"content-length" "1"} {"a" "1"}] "x"`},
	{"escapes", V12, "SEND\na\\cb:\\r\\n\\c\\\\n:\n\n\x00", `SEND [{"a:b" "\r\n:\\n:"}] ""`},
	{"no escapes on 1.0", V10, "SEND\npath:C:\\temp\\new\n\n\x00", `SEND [{"path" "C:\\temp\\new"}] ""`},
	{"no escapes when opening", V12, "CONNECTED\nserver:a\\b\n\n\x00", `CONNECTED [{"server" "a\\b"}] ""`},
	{"spaces on 1.0", V10, "SEND\ndestination: /queue/a\nnote: x \n\n\x00", `SEND [{"destination" "/queue/a"} {"note" " x "}] ""`},
	{"spaces on 1.2", V12, "SEND\nreceipt: 1\nempty:\n\n\x00", `SEND [{"receipt" " 1"} {"empty" ""}] ""`},
}

func TestFramesDecodeHoweverTheyAreCut(t *testing.T) {
	for _, c := range wellFormed {
		for step := 1; step <= len(c.stream); step++ {
			frames, err := decodeAll(c.version, c.stream, step)
			if got := strings.Join(frames, "|"); err != nil || got != c.want {
				t.Fatalf("%s, %d bytes at a time: got %s, error %v; want %s", c.name, step, got, err, c.want)
			}
		}
	}
}

var malformed = map[string]string{
	"GET / HTTP/1.1\r\n":                             "unknown command",
	"AMQP\x00\x00\x09\x01":                           "unknown command",
	"send\n":                                         "unknown command",
	"SEND\ndestination:a\n\x00":                      "NUL byte before",
	"SEND\nno colon\n\n\x00":                         "header line is malformed",
	"SEND\n:no name\n\n\x00":                         "header line is malformed",
	"SEND\na:\\t\n\n\x00":                            "undefined escape",
	"SEND\na:b\\\n\n\x00":                            "undefined escape",
	"SEND\ncontent-length:-1\n\n":                    "must be a number",
	"SEND\ncontent-length:101\n\n":                   "too large",
	"SEND\ncontent-length:99999999999999999999\n\n":  "too large",
	"SEND\ncontent-length:1\n\né\x00":                "no NUL byte follows",
	"SEND\n\n" + strings.Repeat("x", 101):            "too large",
	"SEND\n\n" + strings.Repeat("x", 101) + "\x00\n": "too large",
}

func TestMalformedFramesNameTheCause(t *testing.T) {
	for stream, want := range malformed {
		for _, step := range []int{1, len(stream)} {
			if _, err := decodeAll(V12, stream, step); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%q: got %v, want %q", stream, err, want)
			}
		}
	}
}

func TestHeadersMayTotalExactlyTheLimit(t *testing.T) {
	for _, step := range []int{1, 1 << 20} {
		for extra, want := range []error{nil, errHeadSize} {
			frames, err := decodeAll(V12, "SEND\na:"+strings.Repeat("x", maxHeadSize-3+extra)+"\n\r\n\x00", step)
			if !errors.Is(err, want) || len(frames) != 1-extra {
				t.Errorf("%d over the limit: got %d frames and %v", extra, len(frames), err)
			}
		}
		if _, err := decodeAll(V12, "SEND\n"+strings.Repeat("x", maxHeadSize+2), step); !errors.Is(err, errHeadSize) {
			t.Errorf("an endless line gave %v", err)
		}
	}
}

func TestThousandsOfHeadersKeepTheFirstOfEach(t *testing.T) {
	b := AppendCommand(nil, Send)
	for i := range 4000 {
		b = AppendNumber(b, fmt.Sprint("h", i%2000), int64(i))
	}
	if f := decodeOne(t, V12, AppendEnd(b)); len(f.Headers) != 2000 || f.Get("h1999") != "1999" {
		t.Fatalf("got %d headers, and h1999 is %q", len(f.Headers), f.Get("h1999"))
	}
}

func TestARefusedFrameStillShowsItsReceipt(t *testing.T) {
	for _, stream := range []string{"SEND\ncontent-length:5\nreceipt:7\n\n", "SEND\nbad\nreceipt:7\n\n\x00"} {
		var f Frame
		if _, err := new(Decoder).Decode([]byte(stream), &f); err == nil || f.Get("receipt") != "7" {
			t.Errorf("%q: got %v with headers %q", stream, err, f.Headers)
		}
	}
}

func TestNegotiate(t *testing.T) {
	for accepted, want := range map[string]string{"": "1.0", "1.0": "1.0", "1.2,1.0": "1.2", "1.0, 1.1,2.0": "1.1", "2.0": "none"} {
		got := "none"
		if v, ok := Negotiate(accepted); ok {
			got = v.String()
		}
		if got != want {
			t.Errorf("%q: got %s, want %s", accepted, got, want)
		}
	}
}

func TestParseHeartBeat(t *testing.T) {
	if got, err := ParseHeartBeat("1000, 0"); err != nil || got != (HeartBeat{Send: time.Second}) {
		t.Errorf("got %v, %v", got, err)
	}
	for _, bad := range []string{"1000", "-1,0", "1,2,3", "a,b"} {
		if _, err := ParseHeartBeat(bad); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}

// FuzzDecode checks that no stream makes the decoder panic, and that the way it
// is cut up changes nothing.
func FuzzDecode(f *testing.F) {
	for _, c := range wellFormed {
		f.Add(c.stream, uint8(c.version), uint8(0))
	}
	for stream := range malformed {
		f.Add(stream, uint8(V12), uint8(3))
	}
	f.Add("SEND\npriority:9\nexpires:1\nexpiration:2\npersistent:true\ntimestamp:3\nx-delay:4\ntype:t\nreply-to:r\n\nbody\x00", uint8(V12), uint8(7))
	f.Fuzz(func(t *testing.T, stream string, version, step uint8) {
		v := Version(version % 3)
		whole, wholeErr := decodeAll(v, stream, len(stream)+1)
		cut, cutErr := decodeAll(v, stream, int(step)+1)
		if !slices.Equal(whole, cut) || (wholeErr == nil) != (cutErr == nil) {
			t.Fatalf("whole: %q, %v; cut up: %q, %v", whole, wholeErr, cut, cutErr)
		}
		checkRewriting(t, v, stream)
	})
}

// checkRewriting checks that the message in stream's first frame, if there is
// one, can be written in every version, and on 1.2 reads back the same.
func checkRewriting(t *testing.T, v Version, stream string) {
	t.Helper()
	var (
		frame       Frame
		first, back message.Message
	)
	d := Decoder{Version: v, MaxBody: 100}
	if _, err := d.Decode([]byte(stream), &frame); err != nil || len(stream) > maxHeadSize/4 || frame.ReadMessage(&first) != nil {
		return
	}
	for to := V10; to <= V12; to++ {
		if got := decodeOne(t, to, frameOf(to, &first)); !bytes.Equal(got.Body, first.Body) {
			t.Fatalf("on %v the body %q became %q", to, first.Body, got.Body)
		}
	}
	written := frameOf(V12, &first)
	if err := decodeOne(t, V12, bytes.Clone(written)).ReadMessage(&back); err != nil || !bytes.Equal(written, frameOf(V12, &back)) {
		t.Fatalf("%q became %q, error %v", written, frameOf(V12, &back), err)
	}
}
