package mail

import (
	"bytes"
	"cmp"
	"net/url"
	"path"
	"regexp"
	"strings"
)

const octetStream = "application/octet-stream"

// all returns the attachments, each wrapper followed by those inside it.
func (m *mail) all() (all []attachment) {
	for _, a := range m.Attachments {
		all = append(all, a)
		if a.role == wrapper {
			all = append(all, a.inner.all()...)
		}
	}
	return all
}

var cidURL = regexp.MustCompile(`(?i)cid:([^\s"'<>)]+)`)

// files returns the attachments that a person would call files, as far as filter takes
// them: not the images that the HTML shows, and for a container the files inside it.
// hidden says that there may be more, in a part that cannot be opened.
func (m *mail) files(filter *Filter) (files []attachment, hidden bool) {
	shown := map[string]bool{}
	for _, match := range cidURL.FindAllStringSubmatch(m.HTML, -1) {
		unescaped, _ := url.PathUnescape(match[1])
		shown[match[1]], shown[unescaped] = true, true
	}
	for _, a := range m.Attachments {
		embedded := a.embedded || a.contentID != "" && shown[a.contentID]
		if a.role == accessory || embedded && strings.HasPrefix(a.mediaType(), "image/") {
			continue
		}
		var inside []attachment
		unreadable := a.unreadable
		if a.inner != nil {
			inside, unreadable = a.inner.files(filter)
		}
		itself := filter.takes(a)
		switch a.role {
		case forwarded:
			itself = itself && len(inside) == 0 && a.Name != ""
		case wrapper:
			itself = itself && len(inside) == 0 && filter.needsParts()
		}
		if itself {
			files = append(files, a)
		} else {
			files, hidden = append(files, inside...), hidden || unreadable
		}
	}
	return files, hidden
}

// extensions is fixed, since the system's table would make names differ by machine.
var extensions = map[string]string{
	"application/pdf": ".pdf", "application/xml": ".xml", "application/zip": ".zip", "application/json": ".json",
	"image/png": ".png", "image/jpeg": ".jpg", "image/gif": ".gif", "message/rfc822": ".eml",
	"text/plain": ".txt", "text/html": ".html", "text/csv": ".csv", "text/calendar": ".ics", "image/tiff": ".tif",
}

var otherSpellings = map[string]string{".jpeg": ".jpg", ".tiff": ".tif", ".htm": ".html"}

var signatures = map[string]string{
	"application/pdf": "%PDF-", "image/png": "\x89PNG\r\n", "image/jpeg": "\xff\xd8\xff", "image/gif": "GIF8",
}

// mediaType goes by a file's first bytes or its name, since senders make types up.
func (a *attachment) mediaType() string {
	for kind, signature := range signatures {
		if bytes.HasPrefix(a.Data, []byte(signature)) {
			return kind
		}
	}
	own := strings.ToLower(path.Ext(a.Name))
	for kind, extension := range extensions {
		if extension == cmp.Or(otherSpellings[own], own) {
			return kind
		}
	}
	return a.Type
}

// nameless reports whether the file needs a name of ours, which ends in extension.
func (a *attachment) nameless() bool { return strings.Trim(a.Name, ".") == "" }

func (a *attachment) extension() string { return cmp.Or(extensions[a.mediaType()], ".bin") }
