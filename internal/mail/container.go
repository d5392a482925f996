package mail

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

// A role is what an attachment is to someone who wants the mail's files.
type role int

const (
	// A document is a file, whatever it holds.
	document role = iota
	// A forwarded mail stands for the files inside it, if it has any.
	forwarded
	// A wrapper, such as an opaque signature or winmail.dat, holds a part of the mail itself.
	wrapper
	// An accessory, such as a signature or a Mac's resource fork, is no file.
	accessory
)

const appleDoubleSignature = "\x00\x05\x16\x07"

var (
	signatureTypes = []string{"application/pkcs7-signature", "application/x-pkcs7-signature", "application/pgp-signature"}
	smimeTypes     = []string{"application/pkcs7-mime", "application/x-pkcs7-mime"}
	// unreadableTypes hold a mail that only its recipient, or only all its pieces together, can open.
	unreadableTypes = []string{"application/x-microsoft-rpmsg-message", "message/partial"}
)

// add finds out what an attachment is, and opens it if it holds others.
func (r *parser) add(c *content, a attachment, at *position) {
	name := strings.ToLower(a.Name)
	switch {
	case a.unreadable:
	case a.isAccessory(name, at.parent):
		a.role = accessory
	case at.parent == "multipart/encrypted", slices.Contains(unreadableTypes, a.Type):
		a.unreadable = true
	case bytes.HasPrefix(a.Data, []byte(tnefSignature)), name == "winmail.dat", strings.HasSuffix(a.Type, "ms-tnef"):
		if a.role != forwarded {
			a.role = wrapper
		}
		r.open(&a, at, r.tnef)
	case a.Type == "message/rfc822", a.Type == "message/global":
		a.role = forwarded
		r.open(&a, at, r.mail)
		a.unreadable = a.unreadable && at.parent != "multipart/report" // a bounce may quote only the start
	case a.Type == "multipart/signed": // how TNEF holds a signed mail
		a.role = wrapper
		r.open(&a, at, r.mail)
	case path.Ext(name) == ".p7m" && name != "smime.p7m":
		r.open(&a, at, func(data []byte, depth int) (*mail, error) {
			return r.signedFile(data, strings.TrimSuffix(a.Name, path.Ext(a.Name)), depth)
		})
	case name == "smime.p7m", slices.Contains(smimeTypes, a.Type):
		a.role = wrapper
		r.open(&a, at, r.signedMail)
	case path.Ext(name) == ".eml":
		r.open(&a, at, r.mail)
	}
	if a.role == wrapper && a.inner != nil {
		c.addTextOf(a.inner)
	}
	c.attachments = append(c.attachments, a)
}

func (a *attachment) isAccessory(name, parent string) bool {
	if slices.Contains(signatureTypes, a.Type) {
		return parent == "multipart/signed" || name == "" || name == "smime.p7s" || name == "signature.asc"
	}
	return name == "smime.p7s" ||
		parent == "multipart/encrypted" && a.Type == "application/pgp-encrypted" ||
		parent == "multipart/appledouble" && a.Type == "application/applefile" ||
		bytes.HasPrefix(a.Data, []byte(appleDoubleSignature))
}

// open parses an attachment that holds others into a.inner. If that fails, the attachment stays an ordinary file
// and is marked unreadable.
func (r *parser) open(a *attachment, at *position, read func(data []byte, depth int) (*mail, error)) {
	if a.copied || a.role == wrapper {
		r.copyBudget -= len(a.Data)
	}
	var err error
	if r.copyBudget >= 0 {
		a.inner, err = read(a.Data, at.depth+1)
	}
	if a.inner == nil {
		a.role, a.unreadable = document, !errors.Is(err, errNoContent)
	}
}

func (r *parser) signedMail(data []byte, depth int) (*mail, error) {
	entity, err := signedContent(data)
	if err != nil {
		return nil, err
	}
	return r.mail(entity, depth)
}

// signedFile reads a file that was signed by itself, such as invoice.pdf.p7m.
func (r *parser) signedFile(data []byte, name string, depth int) (*mail, error) {
	file, err := signedContent(data)
	if err != nil {
		return nil, errNoContent // its name says what it is, so nothing is hidden
	}
	return r.mailOf([]attachment{{Name: name, Type: octetStream, Data: file, copied: true}}, depth)
}

func (r *parser) tnef(data []byte, depth int) (*mail, error) {
	attachments, err := readTNEF(data)
	if err != nil {
		return nil, err
	}
	return r.mailOf(attachments, depth)
}

// mailOf returns a mail of nothing but these attachments.
func (r *parser) mailOf(attachments []attachment, depth int) (*mail, error) {
	var c content
	if err := r.addAll(&c, attachments, &position{depth: depth}); err != nil {
		return nil, err
	}
	return c.mail(Header{}), nil
}

func (r *parser) addAll(c *content, attachments []attachment, at *position) error {
	for _, a := range attachments {
		if err := r.count(at); err != nil {
			return err
		}
		r.add(c, a, at)
	}
	return nil
}

// count counts one more part, and fails if the mail has too many or nests too deep.
func (r *parser) count(at *position) error {
	r.parts++
	switch {
	case r.parts > maxParts:
		return fmt.Errorf("it has more than %d parts", maxParts)
	case at.depth > maxDepth:
		return fmt.Errorf("its parts nest more than %d deep", maxDepth)
	}
	return nil
}
