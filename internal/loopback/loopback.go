// Package loopback tells what is on this machine from what only seems to be. The
// guest login rests on it, over the API and over /ws alike. It is not API.
package loopback

import (
	"net"
	"net/http"
	"net/netip"
	"strings"
)

// Is reports whether HOST:PORT or HOST can be reached only from this
// machine. It trusts no name but localhost.
func Is(address string) bool {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.Trim(address, "[]")
	}
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

// Relayed reports whether a request came through a proxy, or from a page whose
// name has been pointed at loopback.
func Relayed(r *http.Request) bool {
	for name := range r.Header {
		if name == "Forwarded" || name == "Via" || name == "X-Real-Ip" || strings.HasPrefix(name, "X-Forwarded-") {
			return true
		}
	}
	return !Is(r.Host)
}
