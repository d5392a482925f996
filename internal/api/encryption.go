package api

// Encryption is a count of a virtual host's messages, each once for every queue that holds it.
type Encryption struct {
	Keys  []Key `json:"keys" nullable:"false"`
	Clear int   `json:"clear" doc:"Messages that are stored in clear although their destination is encrypted, since they came before that."`
	Stale int   `json:"stale" doc:"Those, and the ones under another key than their destination's or with derived properties in clear. Re-encrypting rewrites these."`
}

// Key is an encryption key, without its secret.
type Key struct {
	Name         string         `json:"name"`
	ID           string         `json:"id" doc:"Tells keys apart, and tells nothing of them."`
	Missing      bool           `json:"missing" doc:"Messages need it, and the configuration lacks it."`
	Messages     int            `json:"messages" doc:"Those of this virtual host that need it."`
	Destinations []string       `json:"destinations" nullable:"false" doc:"The destinations, patterns and channels whose new messages take it, and defaults and community.inbox if they name it; the first hundred."`
	Elsewhere    []KeyElsewhere `json:"elsewhere" nullable:"false" doc:"The other virtual hosts whose messages or settings need it, also those that the configuration no longer names."`
	State        string         `json:"state" enum:"missing,current,needed,idle" doc:"Only an idle key can be removed as things stand."`
}

// KeyElsewhere is another virtual host that needs a key.
type KeyElsewhere struct {
	VHost    string `json:"vhost"`
	Messages int    `json:"messages"`
}
