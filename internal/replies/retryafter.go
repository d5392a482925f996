package replies

import (
	"net/http"
	"strconv"
	"time"
)

// RetryAfter reads that header, in seconds or as a date, and believes up to a day. A date is
// measured against the answer's own Date, since the server's clock may differ from ours.
func RetryAfter(header http.Header) time.Duration {
	const longest = 24 * time.Hour
	text := header.Get("Retry-After")
	if date, err := http.ParseTime(text); err == nil {
		now, err := http.ParseTime(header.Get("Date"))
		if err != nil {
			now = time.Now()
		}
		return min(max(date.Sub(now), 0), longest)
	}
	seconds, _ := strconv.ParseUint(text, 10, 32) // the largest value if out of range
	return min(time.Duration(seconds)*time.Second, longest)
}
