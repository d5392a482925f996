package broker

import "github.com/sluicemq/sluice/core/refusal"

// ErrClosed is what a Conn or Session gives after its own Close.
var ErrClosed = &refusal.Error{Code: refusal.Unavailable, Text: "the connection is closed"}

var errStopping = &refusal.Error{Code: refusal.Unavailable, Text: "the hub is stopping"}
