package api

// Encryption is a count of a virtual host's messages, each once for every queue that holds it.
type Encryption struct {
	Keys  []Key `json:"keys" nullable:"false"`
	Clear int   `json:"clear" doc:"Messages that are stored in clear although their destination is encrypted, since they came before that."`
	Stale int   `json:"stale" doc:"Messages that re-encrypting would rewrite: those counted in clear, those under another key than their destination's, and those with derived properties in clear."`
}

// Key is an encryption key, without its secret.
type Key struct {
	Name         string         `json:"name"`
	ID           string         `json:"id" doc:"Identifies the key without revealing it."`
	Missing      bool           `json:"missing" doc:"Messages need it, and the configuration lacks it."`
	Messages     int            `json:"messages" doc:"Those of this virtual host that need it."`
	Destinations []string       `json:"destinations" nullable:"false" doc:"Up to 100 of the destinations, patterns and channels whose new messages are encrypted with it. The settings defaults and community.inbox are listed too if they name it."`
	Elsewhere    []KeyElsewhere `json:"elsewhere" nullable:"false" doc:"The other virtual hosts whose messages or settings need it, also those that the configuration no longer names."`
	State        string         `json:"state" enum:"missing,current,needed,idle" doc:"Only an idle key can be removed now."`
}

// KeyElsewhere is another virtual host that needs a key.
type KeyElsewhere struct {
	VHost    string `json:"vhost"`
	Messages int    `json:"messages"`
}
