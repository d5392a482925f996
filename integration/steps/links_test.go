package steps

import (
	"fmt"
	"testing"

	"github.com/sluicemq/sluice/core/seal"
	"github.com/sluicemq/sluice/integration/hubtest"
)

func TestEncryptedMessagesCrossALinkWithTLS(t *testing.T) {
	t.Parallel()
	ca := hubtest.NewCA(t)
	cert := ca.Server()
	encrypted := func() string {
		return fmt.Sprintf("encryption_keys: {own: %q}\ndefaults: {encrypt: own}\n", seal.Generate())
	}
	far := hubtest.Start(t, encrypted()+fmt.Sprintf(`listen: {native: {address: "${ADDR_TLS}", tls: {cert_file: %q, key_file: %q}}}`, cert.CertFile, cert.KeyFile))
	near := hubtest.Start(t, encrypted()+fmt.Sprintf(`flows:
  there: {from: /queue/out, to: {url: "sluices://guest:guest@%s", ca_file: %q, destination: /queue/turn}}
  back: {from: {url: "sluices://guest:guest@%[1]s", ca_file: %[2]q, destination: /queue/turn}, to: /queue/in}
`, far.Addr("tls"), ca.CertFile))
	guest := login(t, near, "guest")
	guest.send("out", "classified")
	hubtest.Contains(t, near.Receive("in"), "classified")
}
