package mail

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func crlf(text string) []byte { return []byte(strings.ReplaceAll(text, "\n", "\r\n")) }

func mustParse(t *testing.T, text string) *mail {
	t.Helper()
	m, err := parse(crlf(text))
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return m
}

func multipart(kind string, parts ...string) string {
	boundary := fmt.Sprint("=_", kind, len(strings.Join(parts, "")))
	return fmt.Sprintf("Content-Type: multipart/%s; boundary=%s\n\npreamble\n--%[2]s\n%s\n--%[2]s--\nepilogue\n",
		kind, boundary, strings.Join(parts, "\n--"+boundary+" \n"))
}

func file(kind, name, data string) string {
	return fmt.Sprintf("Content-Type: %s; name=%q\nContent-ID: <%[2]s@x>\nContent-Transfer-Encoding: base64\n\n%s",
		kind, name, base64.StdEncoding.EncodeToString([]byte(data)))
}

func TestSubjects(t *testing.T) {
	for field, want := range map[string]string{
		"folded\n over lines":                                           "folded over lines",
		"=?ISO-8859-1?q?Gr=FC=DFe_aus?= Wien":                           "Grüße aus Wien",
		"=?utf-8?B?w6k=?=\n =?koi8-r?Q?=C4=C1?=":                        "éда",
		"=?utf-8?Q?caf=C3?= =?UTF-8?Q?=A9?=":                            "café",
		"=?iso-8859-1?Q?caf\xe9?=":                                      "café",
		"=?utf-8?B?w6k?=":                                               "é",
		"=?utf-8*fr?Q?a b?=":                                            "a b",
		"=?ks_c_5601-1987?B?x9Gx2w==?=":                                 "한글",
		"=?gb2312?B?1tDOxA==?=":                                         "中文",
		"=?cp932?B?k/qWew==?=":                                          "日本",
		"=?x-unknown?Q?caf=E9?=":                                        "café",
		"=?iso-2022-jp?B?GyRCRnwbKEI=?= =?iso-2022-jp?B?GyRCS1wbKEI=?=": "日本",
		"\x1b$BF|K\\\x1b(B":                                             "日本",
		"caf\xe9 \x80":                                                  "café €",
		"\xe4\xe0\nContent-Type: text/plain; charset=cp1251":            "да",
		"what =? is this ?=":                                            "what =? is this ?=",
		"first\nSubject: second":                                        "first",
	} {
		if got := mustParse(t, "Subject: "+field+"\n\n").Subject; got != want {
			t.Errorf("%q gives %q, want %q", field, got, want)
		}
	}
}

func TestAddresses(t *testing.T) {
	for field, want := range map[string]string{
		`"Doe, Jane <boss>" <j@x.org>, b@x.org (Bob, (the) second)`: "j@x.org|b@x.org",
		`Doe, Jane <j@x.org>; k@x.org`:                              "j@x.org|k@x.org",
		`Team: a@x.org, B <b@x.org>; c@x.org`:                       "a@x.org|b@x.org|c@x.org",
		`undisclosed-recipients:;`:                                  "",
		`j@old.org <j@x.org>`:                                       "j@x.org",
		`"Jane <j@x.org>`:                                           "j@x.org",
		`Jane Doe j@x.org`:                                          "j@x.org",
		`<@relay.org:j(own)@x.org>`:                                 "j@x.org",
		`"j d"@x.org, a@[IPv6:::1]`:                                 `"j d"@x.org|a@[IPv6:::1]`,
		"M\xfcller <m@x.org>\nTo: more@x.org":                       "m@x.org|more@x.org",
		"用户@例子.org":                                                 "用户@例子.org",
		"=?utf-8?Q?J_=3Cj=40x.org=3E?=":                             "j@x.org",
		"root (Cron Daemon)":                                        "root",
		"<>":                                                        "",
	} {
		if got := strings.Join(mustParse(t, "To: "+field+"\n\n").To, "|"); got != want {
			t.Errorf("%q gives %q, want %q", field, got, want)
		}
	}
}

func TestDates(t *testing.T) {
	want := time.Date(2026, 1, 31, 9, 0, 0, 0, time.UTC)
	for _, field := range []string{
		"Sat, 31 Jan 2026 10:00:00 +0100 (CET)", "31 Jan 26 04:00 EST", "Sat,31  Jan 2026 09:00:00 GMT",
		"2026-01-31T11:00:00+02:00", "Sat, 31 Jan 2026 09:00:00",
	} {
		if got := mustParse(t, "Date: "+field+"\n\n").Date; !got.Equal(want) {
			t.Errorf("%q gives %v", field, got)
		}
	}
	if got := mustParse(t, "Date: soon\n\n").Date; !got.IsZero() {
		t.Errorf("got %v", got)
	}
}

func TestFileNames(t *testing.T) {
	for parameters, want := range map[string]string{
		`filename=é t.txt`:                                                  "é t.txt",
		"filename=\"\xe9.txt\"":                                             "é.txt",
		`FILENAME = "a;b \"c\".txt"; size=3`:                                `a;b "c".txt`,
		`filename*=iso-8859-1''%E9.txt`:                                     "é.txt",
		`filename*="iso-8859-1'fr'%E9.txt"`:                                 "é.txt",
		`filename="e.txt"; filename*=utf-8''%C3%A9`:                         "é",
		"filename*1*=%A9;\n filename*0*=utf-8''%C3; filename*2=\"%41.txt\"": "é%41.txt",
		`filename*0="=?utf-8?Q?=C3"; filename*1="=A9.txt?="`:                "é.txt",
		"filename=\"=?utf-8?B?w6k=?=\n =?utf-8?Q?.txt?=\"":                  "é.txt",
		`filename==?iso-8859-1?Q?=E9.txt?=`:                                 "é.txt",
		`filename="C:\temp\a.txt"`:                                          `C:\temp\a.txt`,
		`size=3 filename="a.txt";;`:                                         "a.txt",
		`filename="never closed`:                                            "never closed",
	} {
		m := mustParse(t, "Content-Disposition: inline; "+parameters+"\n\nx")
		if len(m.Attachments) != 1 || m.Attachments[0].Name != want || m.Text != "" {
			t.Errorf("%q gives %+v, want %q", parameters, m, want)
		}
	}
}

func TestAttachmentsKeepTheirBytes(t *testing.T) {
	for _, test := range []struct{ encoding, body, want string }{
		{"8bit", "caf\xe9\nx ", "caf\xe9\r\nx "},
		{"Base64 (comment)", "Y2Fm\n6Q==\n", "caf\xe9"},
		{"base64", "Y2Fm \n 6Q", "caf\xe9"},
		{"base64", "Yw==\nYWY=\n6Q==\n-- \nList footer", "caf\xe9"},
		{"quoted-printable", "ca= \nf=e9 \n1=2=\x01=", "caf\xe9\r\n1=2=\x01"},
		{"x-uuencode", "begin 644 a\n$8V%FZ0\n`\nend\n", "caf\xe9"},
		{"base64", "", ""},
	} {
		m := mustParse(t, multipart("mixed", "Content-Type: text/csv; charset=iso-8859-1; name=a\nContent-Transfer-Encoding: "+test.encoding+"\n\n"+test.body))
		if got := string(m.Attachments[0].Data); got != test.want {
			t.Errorf("%+q gives %q", test, got)
		}
	}
}

func TestTextBecomesUTF8(t *testing.T) {
	for charset, body := range map[string]string{
		"utf-8": "\ufeffé €+", "us-ascii": "é €+", "ISO-8859-1": "\xe9 \x80+", "iso-8859-15": "\xe9 \xa4+", "ibm00858": "\x82 \xd5+",
		`""`: "\xe9 \x80+", "utf-16": "\xfe\xff\x00\xe9\x00 \x20\xac\x00+", "unicode-1-1-utf-7": "+AOk +IKw-+-",
	} {
		if got := mustParse(t, "Content-Type: text/plain; charset="+charset+"\n\n"+body).Text; got != "é €+" {
			t.Errorf("%s gives %q", charset, got)
		}
	}
}

func TestFaultsThatLeaveTheMeaningClear(t *testing.T) {
	for name, raw := range map[string]string{
		"line feeds":          "Subject: s\n\ntext",
		"carriage returns":    "Subject: s\r\rtext",
		"a byte order mark":   "\ufeffSubject: s\r\n\r\ntext",
		"an mbox line":        "From a@x.org Sat Jan 31 09:00:00 2026\nSubject: s\n\ntext",
		"empty lines first":   "\r\n\r\nSubject: s\r\n\r\ntext",
		"no empty line":       "Subject: s\r\ntext",
		"an unfolded field":   "X-Spam: a\r\nb c\r\nSubject : s\r\n\r\ntext",
		"no type":             "Subject: s\nContent-Type: text\n\ntext",
		"no closing boundary": "Subject: s\nContent-Type: multipart/mixed; boundary=b\n\n--b\n\ntext",
		"a part's bare text":  "Subject: s\nContent-Type: multipart/mixed; boundary=b\n\n--b\ntext\n--b--",
		"boundary as prefix":  "Subject: s\nContent-Type: multipart/mixed; boundary=b\n\n--b\nContent-Type: multipart/mixed; boundary=b2\n\n--b2\n\ntext\n--b2--\n--b--",
	} {
		if m, err := parse([]byte(raw)); err != nil || m.Subject != "s" || m.Text != "text" {
			t.Errorf("%s: %+v, %v", name, m, err)
		}
	}
}

func TestUnreadableMailComesBackAsItCame(t *testing.T) {
	deep := "\ntext"
	for range maxDepth + 1 {
		deep = multipart("mixed", deep)
	}
	for want, raw := range map[string]string{
		"start with a mail header": "\x00\x01 junk\n\nmore",
		"no part starts":           "Content-Type: multipart/mixed\n\n--b\n\ntext\n--b--",
		`"a.pdf": the base64`:      file("application/pdf", "a.pdf", "abc") + "Q",
		"far more bytes":           "Content-Transfer-Encoding: uue\n\nbegin 644 a\n" + strings.Repeat("_\n", 20_000) + "end\n",
		"32 deep":                  deep,
		"10000 parts":              multipart("mixed", slices.Repeat([]string{"\nx"}, maxParts)...),
		"header of more than":      "X: " + strings.Repeat("x", maxHeader) + "\n\n",
	} {
		messages, err := Messages([]byte(raw), JSON, nil)
		if err == nil || !strings.Contains(err.Error(), want) || len(messages) != 1 || string(messages[0].Body) != raw {
			t.Errorf("got %d messages and %v, want %q", len(messages), err, want)
		}
	}
}

func TestJSON(t *testing.T) {
	for raw, want := range map[string]string{
		"X: y\n": `{"subject":"","from":"","to":[],"cc":[],"date":"","message_id":"","text":"","html":"","attachments":[]}`,
		"Subject: s\nFrom: A <a@x>\nTo: b@x\nCc: c@x, d@x\nDate: 31 Jan 2026 10:00 +0100\nMessage-ID:\n <1@x>\n" + multipart("mixed",
			multipart("alternative", "\none\ntwo", "Content-Type: text/enriched\n\none", "Content-Type: text/html\n\n<p>"),
			file("text/plain", "empty", ""), "\nthree", "Content-Type: image/png\n\npng",
		): `{"subject":"s","from":"a@x","to":["b@x"],"cc":["c@x","d@x"],"date":"2026-01-31T09:00:00Z","message_id":"<1@x>","text":"one\ntwo\nthree","html":"<p>",` +
			`"attachments":[{"name":"empty","type":"text/plain","data":""},{"name":"","type":"image/png","data":"cG5n"}]}`,
	} {
		if messages, err := Messages(crlf(raw), JSON, nil); err != nil || string(messages[0].Body) != want {
			t.Errorf("got %s, %v", messages[0].Body, err)
		}
	}
}

var invoice = "Subject: =?utf-8?Q?Facture=0D=0A7?=\nFrom: Shop <Billing@Example.org>\nDate: 31 Jan 2026 09:00 +0000\n" + multipart("mixed",
	multipart("related", "Content-Type: text/html\n\n<img src=\"cid:logo.png%40x\"><a href='cid:terms.txt@x'>", file("image/png", "logo.png", "logo")),
	file("image/jpeg", "photo.jpg", "photo"),
	file("text/plain", "terms.txt", "terms"),
	"Content-Type: message/rfc822; name=fwd.eml\n\nSubject: inner\n"+multipart("mixed", "\nwords", file("application/octet-stream", "../rec\u0327u.PDF", "pdf")),
	"Content-Type: message/rfc822; name=note.eml\n\nSubject: note",
	"Content-Type: text/calendar\n\nBEGIN",
)

func TestAttachmentsAreFilesButNotLogos(t *testing.T) {
	messages, err := Messages(crlf(invoice), Attachments, nil)
	var got []string
	for _, m := range messages {
		text := string(m.Body)
		for _, name := range []string{"file_name", "file_size", "mail_subject"} {
			value, _ := m.Properties.Get(name)
			text += "|" + value.String()
		}
		got = append(got, text)
	}
	want := []string{
		"photo|photo.jpg|5|Facture  7", "terms|terms.txt|5|Facture  7", "pdf|.._rec\u0327u.PDF|3|Facture  7",
		"Subject: note|note.eml|13|Facture  7", "BEGIN|attachment-5.ics|5|Facture  7",
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestEncodedForwardsAreOpenedOnlySoFar(t *testing.T) {
	raw := "Content-Type: text/plain; name=a.txt\n\n" + strings.Repeat("text\n", 10_000)
	for depth := 1; depth <= 5; depth++ {
		raw = "Content-Type: message/rfc822\nContent-Transfer-Encoding: quoted-printable\n\n" + raw
		files, _ := mustParse(t, raw).files(nil)
		if len(files) != 1 || (files[0].Name == "a.txt") != (depth < 5) {
			t.Errorf("at depth %d there are %d files, and the first is %q", depth, len(files), files[0].Name)
		}
	}
}

func TestFilters(t *testing.T) {
	for _, test := range []struct {
		filter Filter
		files  int
	}{
		{Filter{Since: "2026-01-31", Before: "2026-02-01"}, 5},
		{Filter{Since: "2026-01-31T10:00:01+01:00"}, 0},
		{Filter{Before: "2026-01-31T09:00:00Z"}, 0},
		{Filter{Sender: []string{"x@y", "*@example.ORG"}, Subject: []string{"facture*"}}, 5},
		{Filter{Sender: []string{"*@example.org"}, Subject: []string{"facture"}}, 0},
		{Filter{AttachmentName: []string{"*reçu.pdf", "*.txt"}}, 2},
		{Filter{AttachmentType: []string{"application/pdf"}}, 1},
		{Filter{AttachmentType: []string{"image/*"}, AttachmentName: []string{"*.png"}}, 0},
	} {
		for emit, want := range map[string]int{Attachments: test.files, JSON: min(test.files, 1), Raw: min(test.files, 1)} {
			if messages, err := Messages(crlf(invoice), emit, &test.filter); err != nil || len(messages) != want || test.filter.Check() != nil {
				t.Errorf("%+v as %s gives %d messages, %v", test.filter, emit, len(messages), err)
			}
		}
	}
	for want, filter := range map[string]Filter{
		"since: expected":      {Since: "31/01/2026"},
		"later than since":     {Since: "2026-02-01", Before: "2026-01-01"},
		"write *@example.org":  {Sender: []string{"example.org"}},
		"is not a media type ": {AttachmentType: []string{"pdf"}},
	} {
		if err := filter.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
