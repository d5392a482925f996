package gateway

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/gateway/admin/api"
	"github.com/sluicemq/sluice/gateway/config"
)

var (
	onlyVariable = regexp.MustCompile(`^\$\{\w+\}$`)
	// The parts of a URL as it is written, which url.Parse would refuse for its variables.
	urlParts = regexp.MustCompile(`(?s)^(.*?://)(?:([^/?#]*)@)?([^/?#]*)([^?#]*)(.*)$`)
)

// shownValue returns a value without its secrets. A variable's name is not one.
func shownValue(v config.Value) string {
	if v.Secret {
		return hide(v.Text)
	}
	if isURL := slices.ContainsFunc(v.Path[max(len(v.Path)-2, 0):], func(key string) bool {
		return key == "from" || key == "to" || key == "urls" || key == "connections" || strings.HasSuffix(key, "url")
	}); !isURL {
		return v.Text
	}
	parts := urlParts.FindStringSubmatch(v.Text)
	if parts == nil {
		return v.Text
	}
	scheme, login, host, path, query := parts[1], parts[2], parts[3], parts[4], parts[5]
	if user, password, both := strings.Cut(login, ":"); both {
		login = user + ":" + hide(password) + "@"
	} else if login != "" && strings.HasPrefix(scheme, "nats") {
		login = hide(login) + "@" // a token
	} else if login != "" {
		login += "@"
	}
	// For many webhooks the path is the secret.
	if strings.Contains(strings.ToLower(scheme), "http") && path != "" {
		path = "/" + hide(path[1:])
	}
	if query != "" {
		query = query[:1] + hide(query[1:])
	}
	return scheme + login + host + path + query
}

func hide(text string) string {
	if text == "" || onlyVariable.MatchString(text) {
		return text
	}
	return api.Hidden
}

// withSecretsOf puts back the secrets in settings that were read from the API and
// then edited. old has been decoded, or is absent.
func withSecretsOf(old, edited config.Section) (_ config.Section, err error) {
	where := func(v config.Value, shown string) string { return fmt.Sprintf("%q %q", v.Path, shown) }
	secrets := map[string]string{}
	if old.Present() {
		old.Rewritten(func(v config.Value) string {
			secrets[where(v, shownValue(v))] = v.Text
			return ""
		})
	}
	edited = edited.Rewritten(func(v config.Value) string {
		if !strings.Contains(v.Text, api.Hidden) {
			return v.Text
		}
		secret, known := secrets[where(v, v.Text)]
		if !known {
			err = fmt.Errorf("%s: %s stands for a secret only in a value that is unchanged; give the whole value", strings.Join(v.Path, "."), api.Hidden)
		}
		return secret
	})
	return edited, err
}
