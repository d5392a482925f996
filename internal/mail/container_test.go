package mail

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
)

const pdf = "%PDF-1.4\n% invoice 7\n\xe2\xe3\n%%EOF\n"

var pdfNames = &Filter{AttachmentName: []string{"*.pdf"}}

func fixture(t testing.TB, name string) []byte {
	raw, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return raw
}

// attached returns the bytes of a fixture's first attachment.
func attached(t testing.TB, name string) string {
	m, err := parse(fixture(t, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(m.Attachments[0].Data)
}

// expectFiles takes each file as NAME=CONTENT.
func expectFiles(t *testing.T, raw []byte, filter *Filter, wantErr error, want ...string) {
	t.Helper()
	messages, err := Messages(raw, Attachments, filter)
	var got []string
	for _, m := range messages {
		name, _ := m.Properties.Get("file_name")
		got = append(got, name.String()+"="+string(m.Body))
	}
	if !errors.Is(err, wantErr) || !slices.Equal(got, want) {
		t.Errorf("got %.80q and %v, want %.80q and %v", got, err, want, wantErr)
	}
}

func TestTheFileInAWrapperIsFound(t *testing.T) {
	for name, inJSON := range map[string]string{
		"opaque-signed.eml": "smime.p7m 7.pdf", "streamed-signed.eml": "smime.p7m 7.pdf", "winmail.eml": "winmail.dat 7.pdf", "made-up-type.eml": "7.pdf",
	} {
		t.Run(name, func(t *testing.T) {
			raw := fixture(t, name)
			for _, filter := range []*Filter{nil, pdfNames, {AttachmentType: []string{"application/pdf"}}} {
				expectFiles(t, raw, filter, nil, "7.pdf="+pdf)
			}
			expectFiles(t, raw, &Filter{AttachmentName: []string{"*.csv"}}, nil)

			messages, err := Messages(raw, JSON, pdfNames)
			var got sample
			if err != nil || len(messages) != 1 || json.Unmarshal(messages[0].Body, &got) != nil {
				t.Fatalf("got %d messages and %v", len(messages), err)
			}
			var names []string
			for _, a := range got.Attachments {
				names = append(names, a.Name)
			}
			if *got.Text != "Attached." || *got.Subject != "Invoice 7" || strings.Join(names, " ") != inJSON {
				t.Errorf("got %.300s", messages[0].Body)
			}
		})
	}
}

func TestAFilterThatNamesAContainerGetsIt(t *testing.T) {
	expectFiles(t, fixture(t, "winmail.eml"), &Filter{AttachmentName: []string{"winmail.dat"}}, nil, "winmail.dat="+attached(t, "winmail.eml"))

	signed := attached(t, "opaque-signed.eml")
	content, _ := signedContent([]byte(signed))
	raw := crlf(multipart("mixed", file("application/pkcs7-mime", "7.pdf.P7M", signed)))
	expectFiles(t, raw, nil, nil, "7.pdf.P7M="+signed)
	expectFiles(t, raw, pdfNames, nil, "7.pdf="+string(content))

	inner := string(fixture(t, "made-up-type.eml"))
	raw = crlf(multipart("mixed", file(octetStream, "saved.eml", inner)))
	expectFiles(t, raw, nil, nil, "saved.eml="+inner)
	expectFiles(t, raw, pdfNames, nil, "7.pdf="+pdf)
}

func le32(n int) string { return string(binary.LittleEndian.AppendUint32(nil, uint32(n))) }

func sized(data string) string { return le32(len(data)) + data + strings.Repeat("\x00", -len(data)&3) }

func wide(text string) string {
	data, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(text+"\x00")))
	return string(data)
}

func attribute(id int, data string) string {
	return "\x02" + le32(id) + le32(len(data)) + data + le32(int(checksum([]byte(data))))[:2]
}

func variable(tag int, value string) string { return le32(tag) + le32(1) + sized(value) }

func tnefFile(title, data string, properties ...string) string {
	return attribute(0x69002, strings.Repeat("\x00", 14)) + attribute(0x18010, title+"\x00") + attribute(0x6800F, data) +
		attribute(0x69005, le32(len(properties))+strings.Join(properties, ""))
}

func winmail(files ...string) string {
	return tnefSignature + "\x01\x00" + "\x01" + attribute(0x69007, le32(1251)+le32(0))[1:] + strings.Join(files, "")
}

func richWinmail() string {
	guid := strings.Repeat("g", 16)
	return winmail(
		tnefFile("\xf1\xf7\xe5\xf2.txt", "one"),
		tnefFile("RECU~1.PDF", "two",
			le32(0x0E200003)+le32(3), le32(0x30070040)+"8 bytes.", le32(0x7FFE000B)+le32(0),
			le32(0x80011003)+guid+le32(1)+sized(wide("ab"))+le32(2)+le32(7)+le32(8),
			le32(0x8002101E)+guid+le32(0)+le32(9)+le32(2)+sized("a\x00")+sized("bcde\x00"),
			variable(0x3707001F, wide("reçu 日本.pdf"))),
		tnefFile("image001.png", "logo", le32(0x37140003)+le32(4)),
		tnefFile("", "", variable(0x3704001E, "b.bin\x00"), variable(0x37010102, "three")),
		tnefFile("Fwd", "placeholder", variable(0x3701000D, guid+winmail(tnefFile("inner.csv", "four")))),
		tnefFile("smime.p7m", multipart("signed", file("text/plain", "signed.txt", "five"), file("application/pkcs7-signature", "smime.p7s", "x")),
			variable(0x370E001E, "multipart/signed\x00")),
		tnefFile("empty", ""),
	)
}

func TestTNEF(t *testing.T) {
	expectFiles(t, crlf(file(octetStream, "ATT00001.dat", richWinmail()+"\r\n")), nil, nil,
		"счет.txt=one", "reçu 日本.pdf=two", "b.bin=three", "inner.csv=four", "signed.txt=five", "empty=")
	expectFiles(t, crlf(file(tnefType, "winmail.dat", winmail())), nil, nil)
}

func TestNestedWrappersAreOpenedOnlySoFar(t *testing.T) {
	data := strings.Repeat("x", 100_000)
	for range maxDepth - 2 {
		data = winmail(tnefFile("a", data))
	}
	raw := crlf(file(tnefType, "winmail.dat", data))
	if messages, err := Messages(raw, JSON, nil); err != nil || len(messages[0].Body) > 8*len(raw) {
		t.Errorf("%d bytes became %d, and %v", len(raw), len(messages[0].Body), err)
	}
	expectFiles(t, raw, pdfNames, ErrHiddenFiles)
}

const (
	uuLine    = "M86%A86%A86%A86%A86%A86%A86%A86%A86%A86%A86%A86%A86%A86%A86%A\n"
	uuencoded = "Subject: s\n\nHello.\nbegin 644 scan 1.pdf\n" + uuLine + "$8V%FZ0\n`\nend\n\nbegin 600 b\n!80  \n \nend\nbegin 2026 with us\nand then\nend\n"
)

func TestUUEncodedFilesAreTakenOutOfTheText(t *testing.T) {
	expectFiles(t, crlf(uuencoded), nil, nil, "scan 1.pdf="+strings.Repeat("a", 45)+"caf\xe9", "b=a")
	if got := mustParse(t, uuencoded).Text; got != "Hello.\n\nbegin 2026 with us\nand then\nend\n" {
		t.Errorf("the text is %q", got)
	}
}

func TestAPartThatCannotBeOpenedIsAFileAndIsNotPassedOverInSilence(t *testing.T) {
	tnef, signed := winmail(tnefFile("7.pdf", pdf)), attached(t, "opaque-signed.eml")
	enveloped := strings.Replace(signed, "\x01\x07\x02", "\x01\x07\x03", 1)
	for name, unreadable := range map[string]string{
		"S/MIME":          file("application/pkcs7-mime", "smime.p7m", enveloped),
		"a cut signature": file("application/pkcs7-mime", "smime.p7m", signed[:200]),
		"PGP":             multipart("encrypted", "Content-Type: application/pgp-encrypted\n\nVersion: 1", file(octetStream, "encrypted.asc", "x")),
		"cut TNEF":        file(tnefType, "winmail.dat", tnef[:len(tnef)-20]),
		"altered TNEF":    file(tnefType, "winmail.dat", strings.Replace(tnef, "invoice", "Invoice", 1)),
		"cut uuencoding":  "\nbegin 644 7.pdf\n" + uuLine,
		"a broken mail":   "Content-Type: message/rfc822\n\nContent-Type: multipart/mixed; boundary=x\n\nlost",
	} {
		t.Run(name, func(t *testing.T) {
			alone, beside := crlf(multipart("mixed", unreadable)), crlf(multipart("mixed", unreadable, file("application/pdf", "8.pdf", "8")))
			if messages, err := Messages(alone, Attachments, nil); err != nil || len(messages) != 1 {
				t.Errorf("with no filter there are %d messages, and %v", len(messages), err)
			}
			expectFiles(t, beside, pdfNames, ErrHiddenFiles, "8.pdf=8")
			for _, emit := range []string{JSON, Raw, Attachments} {
				if messages, err := Messages(alone, emit, pdfNames); !errors.Is(err, ErrHiddenFiles) || len(messages) != 0 {
					t.Errorf("as %s there are %d messages, and %v", emit, len(messages), err)
				}
			}
			if messages, err := Messages(beside, JSON, pdfNames); err != nil || len(messages) != 1 {
				t.Errorf("the whole mail gives %d messages, and %v", len(messages), err)
			}
		})
	}
}

func TestASignatureOrAResourceForkIsNoFile(t *testing.T) {
	invoice := file("application/pdf", "7.pdf", pdf)
	for _, raw := range []string{
		multipart("signed", invoice, file("application/x-pkcs7-signature", "smime.p7s", "x")),
		multipart("signed", invoice, file("application/pgp-signature", "OpenPGP_signature", "x")),
		multipart("mixed", invoice, file(octetStream, "smime.p7s", "x"), file(octetStream, "._7.pdf", appleDoubleSignature)),
		multipart("appledouble", file("application/applefile", "7.pdf", "x"), invoice),
		multipart("appledouble", file("application/applefile", "%7.pdf", "x"), file("application/pdf", "", pdf)),
	} {
		expectFiles(t, crlf(raw), nil, nil, "7.pdf="+pdf)
		expectFiles(t, crlf(raw), pdfNames, nil, "7.pdf="+pdf)
	}
	expectFiles(t, crlf(multipart("mixed", file("application/pgp-signature", "7.pdf.asc", "x"))), nil, nil, "7.pdf.asc=x")
}

func TestAPDFFitsAPDFFilterHoweverItIsSent(t *testing.T) {
	both := &Filter{AttachmentName: []string{"*.pdf"}, AttachmentType: []string{"application/pdf"}}
	inner := base64.StdEncoding.EncodeToString(crlf("--b\n" + file("application/pdf", "7.pdf", pdf) + "\n--b--"))
	for raw, want := range map[string]string{
		file("application/pdf", "SCAN.PDF", pdf):                                                                                   "SCAN.PDF=" + pdf,
		file("application/x-download", "7.pdf", "TEXTmdos"+pdf):                                                                    "7.pdf=TEXTmdos" + pdf,
		file(octetStream, "", pdf):                                                                                                 "attachment-1.pdf=" + pdf,
		"Content-Type: \"application/pdf\"\n\nx":                                                                                   "attachment-1.pdf=x",
		"Content-Disposition: =?utf-8?Q?attachment=3B_filename=3D7.pdf?=\n\nx":                                                     "7.pdf=x",
		"Content-Type: application/pdf\nContent-Disposition: inline; filename=7.pdf\n\nx":                                          "7.pdf=x",
		"Content-Type: multipart/mixed; boundary=--b_1\n\n----b_1\n" + file(octetStream, "7.pdf", "x") + "\n----b_1--":             "7.pdf=x",
		"Content-Type: multipart/mixed; boundary=b\nContent-Transfer-Encoding: base64\n\n" + inner:                                 "7.pdf=" + pdf,
		"Content-Transfer-Encoding: base64\n" + multipart("mixed", file("application/pdf", "7.pdf", "x")):                          "7.pdf=x",
		"To: <>, \"\"\nContent-Type: application/octet-stream;\n\tname=\"=?ISO-8859-1?Q?n=B04=5F1=2EPDF?=\"\nDate: yesterday\n\nx": "n°4_1.PDF=x",
	} {
		expectFiles(t, crlf(raw), both, nil, want)
	}
	expectFiles(t, crlf(multipart("mixed", file(octetStream, "7.pdf", "a"), file(octetStream, "7.pdf", "b"))), both, nil, "7.pdf=a", "7.pdf=b")
}

func bounce(status, returned string) string {
	return "Subject: Undelivered\nIn-Reply-To: <reply@x>\n" + multipart("report", "\nSorry.", "Content-Type: message/delivery-status\n\nReporting-MTA: dns; mx\n\n"+status, returned)
}

const failedRecipient = "Final-Recipient: rfc822; a@x\nAction: failed\nStatus: 5.1.1\nDiagnostic-Code: smtp; 550 no\n Status: 2.0.0\n"

func TestABounceSaysWhoDidNotGetWhichMail(t *testing.T) {
	const headers = "Content-Type: text/rfc822-headers\n\nMessage-Id: <7@x>\n"
	const delayed = "Final-Recipient: rfc822; c@x\nAction: delayed\nStatus: 4.4.1\n"
	for raw, want := range map[string]string{
		bounce(failedRecipient, headers): "a@x|5.1.1|<7@x>",
		bounce(failedRecipient, "Content-Type: message/rfc822\n\nMessage-ID: <7@x>\nContent-Type: multipart/mixed; boundary=cut\n\nshort"):          "a@x|5.1.1|<7@x>",
		bounce(delayed+failedRecipient+"\nOriginal-Recipient: RFC822;<b@x>\nfinal-recipient: rfc822;d@y\naction: Failed\nstatus: 5.2.2 (full)", ""): "a@x, b@x|5.1.1, 5.2.2|<reply@x>",
		bounce(delayed, headers): "",
		multipart("mixed", "Content-Type: message/rfc822; name=fwd.eml\n\n"+bounce(failedRecipient, headers)): "",
	} {
		for _, emit := range []string{JSON, Raw, Attachments} {
			messages, err := Messages(crlf(raw), emit, nil)
			var got []string
			for _, name := range []string{"recipient", "status", "message_id"} {
				if value, ok := messages[0].Properties.Get("mail_bounce_" + name); ok {
					got = append(got, value.String())
				}
			}
			if err != nil || strings.Join(got, "|") != want {
				t.Errorf("as %s got %q and %v, want %q", emit, got, err, want)
			}
		}
	}
}

// FuzzContainers gives the readers bytes that in a whole mail would be behind base64.
func FuzzContainers(f *testing.F) {
	for _, seed := range []string{richWinmail(), attached(f, "opaque-signed.eml"), attached(f, "streamed-signed.eml"), uuencoded} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		before := bytes.Clone(data)
		files, _ := readTNEF(data)
		content, _ := signedContent(data)
		words, more := cutUUEncoded(data, "")
		size := len(content) + len(words)
		for _, a := range append(files, more...) {
			size += len(a.Data)
		}
		if size > 10*len(data) || !bytes.Equal(data, before) {
			t.Errorf("%d bytes became %d, or were changed", len(data), size)
		}
	})
}
