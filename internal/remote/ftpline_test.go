package remote

import (
	"errors"
	"io/fs"
	"net/textproto"
	"slices"
	"strings"
	"testing"
	"time"
)

var listLines = map[string]listLine{
	"-rw-r--r--    1 0        0            1234 Jan 05 09:07 a b":          {"a b", fileLine, 1234, date(2026, 1, 5, 9, 7)},
	"-rw-r--r--+ 1 ftp domain users 7 Dec 31 23:59  1 Jan 2 2020 x":        {" 1 Jan 2 2020 x", fileLine, 7, date(2025, 12, 31, 23, 59)},
	"drwxr-xr-x folder 0 Aug 15  2006 d":                                   {"d", folderLine, 0, date(2006, 8, 15, 0, 0)},
	"lrwxrwxrwx 1 ftp ftp 4 Jan  5  2020 l -> ../t":                        {"l", linkLine, 4, date(2020, 1, 5, 0, 0)},
	"crw-rw-rw- 1 root root 1, 3 Jan  5  2020 null":                        {"null", otherLine, 3, date(2020, 1, 5, 0, 0)},
	"01-31-26  12:05AM            1,234,567 a  b":                          {"a  b", fileLine, 1234567, date(2026, 1, 31, 0, 5)},
	"2026-01-31  21:05       <DIR>          d":                             {"d", folderLine, 0, date(2026, 1, 31, 21, 5)},
	"12-22-99  12:21PM 0 12 x":                                             {"12 x", fileLine, 0, date(1999, 12, 22, 12, 21)},
	"type=file;size=3;modify=20260131090500; a=b; c":                       {"a=b; c", fileLine, 3, date(2026, 1, 31, 9, 5)},
	"type=file;size=3 /in/a":                                               {"a", fileLine, 3, time.Time{}},
	"type=cdir;sizd=4096; /home/in":                                        {"in", otherLine, -1, time.Time{}},
	"type=OS.unix=slink:/t;size=2;modify=20260131090500;UNIX.mode=0777; l": {"l", linkLine, 2, date(2026, 1, 31, 9, 5)},
}

func date(year int, month time.Month, day, hour, minute int) time.Time {
	return time.Date(year, month, day, hour, minute, 0, 0, time.UTC)
}

func TestListLinesAreRead(t *testing.T) {
	for text, want := range listLines {
		if got, ok := parseListLine(text, date(2026, 2, 1, 0, 0)); !ok || got != want {
			t.Errorf("%q: got %+v, %v", text, got, ok)
		}
	}
}

func FuzzListLine(f *testing.F) {
	for text := range listLines {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if line, ok := parseListLine(text, date(2026, 2, 1, 0, 0)); ok && !fs.ValidPath("a/"+strings.ToValidUTF8(line.name, "?")) && !slices.Contains([]string{".", "..", "/"}, line.name) {
			t.Errorf("%q gives the name %q", text, line.name)
		}
	})
}

func TestNLSTTellsLeadingSpacesFromPadding(t *testing.T) {
	lines := []listLine{{name: " padded"}, {name: "spaced"}, {name: "plain"}}
	unlisted := matchNames(lines, "padded\r\n spaced\r\n./plain\r\nnew\r\n")
	if lines[0].name != "padded" || lines[1].name != " spaced" || len(unlisted) != 1 || unlisted[0].name != "new" {
		t.Errorf("got %+v and %+v", lines, unlisted)
	}
}

func TestTheWordsOfARefusalGiveItsCause(t *testing.T) {
	for _, c := range []struct {
		text, name string
		cause      error
		temporary  bool
	}{
		{"The system cannot find the file specified.", "/a", fs.ErrNotExist, false},
		{"/in/quota.txt: No such file or directory", "/in/quota.txt", fs.ErrNotExist, false},
		{"not found.txt: Permission denied", "/in/not found.txt", fs.ErrPermission, false},
		{"No such file, or permission denied", "/a", nil, false},
		{"Can't check for file existence", "/a", nil, false},
		{"There is not enough space on the disk.", "/a", nil, true},
	} {
		got, _ := errors.AsType[*Refusal](ftpRefusal(&textproto.Error{Code: 550, Msg: c.text}, "SIZE", c.name))
		if got.Cause != c.cause || got.Temporary != c.temporary {
			t.Errorf("%q: got %v, temporary %v", c.text, got.Cause, got.Temporary)
		}
	}
}
