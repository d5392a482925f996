package oauth

import "github.com/emersion/go-sasl"

// XOAUTH2 returns the SASL mechanism that logs in to the mailbox of user,
// which may be a shared one that the token's owner has access to.
func XOAUTH2(user, accessToken string) sasl.Client {
	return &xoauth2{response: []byte("user=" + user + "\x01auth=Bearer " + accessToken + "\x01\x01")}
}

type xoauth2 struct{ response []byte }

func (x *xoauth2) Start() (string, []byte, error) { return "XOAUTH2", x.response, nil }

// Next answers the challenge that describes a failure. It must be answered with
// an empty response, after which the server refuses in its own protocol.
func (*xoauth2) Next([]byte) ([]byte, error) { return []byte{}, nil }
