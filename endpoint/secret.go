package endpoint

// SecretParts names the parts of a connector's URLs that the hub hides in the log, the status, errors
// and the API. The password, the query and the path of an HTTP URL are always hidden.
type SecretParts struct {
	Path bool
	// User hides a user name that has no password, since it is a token, as in nats://TOKEN@HOST.
	User bool
}
