package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/sluicemq/sluice/core/seal"
	"github.com/sluicemq/sluice/internal/api"
)

// NewKey makes an encryption key, and writes it to a new file or, with no name, to out.
func NewKey(out io.Writer, name string) error {
	if name == "" {
		_, err := fmt.Fprintln(out, seal.Generate())
		return err
	}
	err := createFile(name, seal.Generate()+"\n", 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists, and messages may need the key in it; choose another name", name)
	} else if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "Wrote a key to %s. Keep a copy apart from your backups: without it, they cannot be read.\n", printable(name))
	return err
}

// Keys prints the encryption keys of a virtual host.
func (c *Client) Keys(ctx context.Context) error {
	return callAndPrint(ctx, c, get("/encryption"), c.printKeys)
}

func (c *Client) printKeys(all api.Encryption) error {
	err := printList(c, all.Keys, "NAME\tID\tMESSAGES\tSTATE\tDESTINATIONS", func(k api.Key) []string {
		return []string{k.Name, k.ID, count(k.Messages), k.State, strings.Join(keyUsers(k), ",")}
	})
	if err == nil && all.Stale > 0 {
		err = c.printDone("Messages not under their destination's key: %d, of which in clear: %d. Rewrite them with: sluice key reencrypt", all.Stale, all.Clear)
	}
	return err
}

// keyUsers returns the key's destinations here, and then the other virtual hosts that need it.
func keyUsers(k api.Key) []string {
	users := slices.Clone(k.Destinations)
	for _, other := range k.Elsewhere {
		users = append(users, "vhost:"+other.VHost)
	}
	return users
}

// Reencrypt returns once the messages are on disk again.
func (c *Client) Reencrypt(ctx context.Context, fallback string) error {
	changed, err := c.callWithProgress(ctx, "re-encryption", request{method: http.MethodPost, path: "/encryption/reencrypt", query: url.Values{"key": {fallback}}})
	switch {
	case err != nil:
	case c.remote.JSON:
		err = printJSON(c.out, changed)
	default:
		err = c.printDone("Re-encrypted %s.", amountOf(changed))
	}
	if err == nil && changed.Left > 0 {
		return fmt.Errorf("%s cannot be decrypted; sluice key list shows the keys that are missing", english.Plural(changed.Left, "message", ""))
	}
	return err
}
