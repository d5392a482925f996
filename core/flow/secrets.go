package flow

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sluicemq/sluice/endpoint"
)

// hidden stands in an error for a secret.
const hidden = "***"

// SecretParts returns the parts that are secret in a URL with that scheme: those that its connector
// has declared, and with HTTP the path, which for many webhooks and feeds is the only credential.
func SecretParts(scheme string, declared endpoint.SecretParts) endpoint.SecretParts {
	declared.Path = declared.Path || strings.Contains(scheme, "http")
	return declared
}

// ShownURL returns a URL without its secrets, for the status, the log and errors.
func ShownURL(u *url.URL, secret endpoint.SecretParts) string {
	secret = SecretParts(u.Scheme, secret)
	if secret.Path {
		return u.Scheme + "://" + u.Host
	}
	shown := *u
	if _, hasPassword := u.User.Password(); secret.User && !hasPassword {
		shown.User = nil
	}
	return endpoint.Redact(shown.String())
}

// URLs returns a far end's URLs, without any that does not parse.
func URLs(far *endpoint.Settings) (urls []*url.URL) {
	for _, text := range append([]string{far.URL}, far.URLs...) {
		if u, err := endpoint.Parse(text); err == nil {
			urls = append(urls, u)
		}
	}
	return urls
}

// Secrets are the parts of a flow's URLs that ShownURL leaves out. Errors must be cleared of them, because
// libraries quote a URL and servers echo a request. The zero value hides nothing.
type Secrets struct {
	// replacements holds pairs of a secret and its replacement, as strings.NewReplacer takes them.
	replacements []string
	// paths are hidden only where they start a path, so that the secret /orders leaves /queue/orders readable.
	paths []string
}

// SecretsOf returns the secrets in the URLs of one connector's far ends.
func SecretsOf(secret endpoint.SecretParts, ends ...*endpoint.Settings) Secrets {
	var s Secrets
	for _, far := range ends {
		for _, u := range URLs(far) {
			s.add(u, SecretParts(u.Scheme, secret))
		}
	}
	return s
}

// plainWord matches what is too ordinary to be a secret by itself. Hiding it would garble the text.
var plainWord = regexp.MustCompile(`^(.{0,5}|[a-z]{6,15}|[a-z]{2,10}[._-][a-z]{2,10})$`)

func (s *Secrets) add(u *url.URL, secret endpoint.SecretParts) {
	var words []string
	if password, has := u.User.Password(); has {
		s.hide(":", password, "@")
		words = append(words, password)
	} else if secret.User {
		s.hide("//", u.User.Username(), "@")
		words = append(words, u.User.Username())
	}
	query, _, _ := strings.Cut(u.RawQuery, "{{")
	s.hide("?", query, "")
	for pair := range strings.SplitSeq(u.RawQuery, "&") {
		words = append(words, pair[strings.Index(pair, "=")+1:])
	}
	if secret.Path {
		path, _, _ := strings.Cut(strings.TrimPrefix(u.Path, "/"), "{{")
		s.hide(u.Host+"/", path, "")
		for _, form := range encodings("/" + path) {
			if path != "" {
				s.paths = append(s.paths, form)
			}
		}
		words = slices.AppendSeq(words, strings.SplitSeq(u.Path, "/"))
	}
	for _, word := range words {
		if !plainWord.MatchString(word) && !strings.Contains(word, "{{") {
			s.hide("", word, "")
		}
	}
}

func (s *Secrets) hide(before, secret, after string) {
	for _, form := range encodings(secret) {
		if form != "" {
			s.replacements = append(s.replacements, before+form+after, before+hidden+after)
		}
	}
}

// encodings returns a text as a URL, a form or JSON may have it.
func encodings(text string) []string {
	decoded, _ := url.QueryUnescape(text)
	forms := []string{text, cmp.Or(decoded, text), (&url.URL{Path: text}).EscapedPath(), url.QueryEscape(text), strings.ReplaceAll(text, "/", `\/`)}
	slices.Sort(forms)
	return slices.Compact(forms)
}

// Redact returns text without the secrets.
func (s Secrets) Redact(text string) string {
	for _, path := range s.paths {
		text = hidePath(text, path)
	}
	return strings.NewReplacer(s.replacements...).Replace(text)
}

func hidePath(text, path string) string {
	var shown strings.Builder
	for {
		before, after, found := strings.Cut(text, path)
		shown.WriteString(before)
		switch {
		case !found:
			return shown.String()
		case isPartOfAName(before, path, after):
			shown.WriteString(path)
		default:
			shown.WriteString("/" + hidden)
		}
		text = after
	}
}

// isPartOfAName reports whether what looks like a path is the end of another, or the start of a host or a word.
func isPartOfAName(before, path, after string) bool {
	previous, _ := utf8.DecodeLastRuneInString(before)
	last, _ := utf8.DecodeLastRuneInString(path)
	next, _ := utf8.DecodeRuneInString(after)
	return unicode.IsLetter(previous) || strings.HasSuffix(before, ":/") || unicode.IsLetter(last) && unicode.IsLetter(next)
}

// RedactError returns err with a text that lacks the secrets. It wraps what err does.
func (s Secrets) RedactError(err error) error {
	if err == nil {
		return nil
	}
	text := s.Redact(err.Error())
	if text == err.Error() {
		return err
	}
	if summary, found := AttachedSummary(err); found {
		err = Summarize(err, s.Redact(summary))
	}
	return redactedError{err, text}
}

type redactedError struct {
	cause error
	text  string
}

func (c redactedError) Error() string { return c.text }
func (c redactedError) Unwrap() error { return c.cause }

var templateAction = regexp.MustCompile(`\{\{.*?\}\}`)

// PreviewedURL returns made, the URL rendered from the template written, for a preview. Values that the message
// supplied stay visible. The template's fixed query values, and the parts of its path that are not ordinary words,
// are hidden.
func PreviewedURL(written, made *url.URL) string {
	const action = "\x00"
	fixed := map[string]bool{}
	var pairs []string
	hide := func(text string) {
		for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '/' || r == 0 }) {
			if !plainWord.MatchString(part) {
				for _, form := range encodings(part) {
					pairs = append(pairs, form, hidden)
				}
			}
		}
	}
	hide(templateAction.ReplaceAllString(written.Path, action))
	for pair := range strings.SplitSeq(templateAction.ReplaceAllString(written.RawQuery, action), "&") {
		if strings.Contains(pair, action) {
			hide(pair[strings.Index(pair, "=")+1:])
		} else {
			fixed[pair] = true
		}
	}
	tail := made.EscapedPath()
	if made.RawQuery != "" {
		query := strings.Split(made.RawQuery, "&")
		for i, pair := range query {
			if fixed[pair] {
				query[i] = pair[:strings.Index(pair, "=")+1] + hidden
			}
		}
		tail += "?" + strings.Join(query, "&")
	}
	return made.Scheme + "://" + made.Host + strings.NewReplacer(pairs...).Replace(tail)
}

// ShownHosts lists a far end's schemes and hosts, for users who may not see the configuration. It leaves out
// paths, which can be secret.
func ShownHosts(far *endpoint.Settings) string {
	var places []string
	for _, u := range URLs(far) {
		places = append(places, (&url.URL{Scheme: u.Scheme, Host: u.Host}).String())
	}
	return strings.Join(places, ",")
}
