package api

// Encryption is a count of a virtual host's messages, each once for every queue that holds it.
type Encryption struct {
	Keys  []Key `json:"keys" nullable:"false"`
	Clear int   `json:"clear" doc:"Messages that are stored in clear although their destination is encrypted, since they came before that."`
	Stale int   `json:"stale" doc:"Those, and the ones under another key than their destination's. Re-encrypting rewrites these."`
}

// Key is an encryption key, without its secret.
type Key struct {
	Name         string   `json:"name"`
	ID           string   `json:"id" doc:"Tells keys apart, and tells nothing of them."`
	Missing      bool     `json:"missing" doc:"Messages need it, and the configuration lacks it."`
	Messages     int      `json:"messages" doc:"Those that need it."`
	Destinations []string `json:"destinations" nullable:"false" doc:"Those whose new messages take it; the first hundred."`
}
