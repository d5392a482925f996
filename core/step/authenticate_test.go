package step_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/step/authenticate"
)

type signer struct {
	key         ed25519.PrivateKey
	certificate *x509.Certificate
}

// newSigner makes an authority if issuer is nil.
func newSigner(t *testing.T, name string, issuer *signer, life time.Duration) *signer {
	public, key, err := ed25519.GenerateKey(nil)
	check(t, err)
	s := &signer{key, &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-2 * time.Hour), NotAfter: time.Now().Add(life),
		IsCA: issuer == nil, BasicConstraintsValid: true,
	}}
	if issuer == nil {
		issuer = s
	}
	der, err := x509.CreateCertificate(rand.Reader, s.certificate, issuer.certificate, public, issuer.key)
	check(t, err)
	s.certificate, err = x509.ParseCertificate(der)
	check(t, err)
	return s
}

func (s *signer) pem() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.certificate.Raw}))
}

// sign returns a message from ann with that body, and a signature of the text "body".
func (s *signer) sign(header, body string) *message.Message {
	encode := base64.RawURLEncoding.EncodeToString
	header = encode([]byte(header))
	return text(body, "signed_by", "forged", "jws", header+".."+encode(ed25519.Sign(s.key, []byte(header+"."+encode([]byte("body"))))))
}

func (s *signer) certified(body string) *message.Message {
	return s.sign(fmt.Sprintf(`{"alg": "EdDSA", "x5c": [%q]}`, base64.StdEncoding.EncodeToString(s.certificate.Raw)), body)
}

func (s subject) signedBy(m *message.Message, want string) {
	s.t.Helper()
	got, _ := s.run(m)[0].Properties.Get("signed_by")
	equal(s.t, got.String(), want)
}

func TestASignatureMustBeByTheSendersKey(t *testing.T) {
	const header = `{"alg": "EdDSA"}`
	old, ann, bob := newSigner(t, "", nil, time.Hour), newSigner(t, "", nil, time.Hour), newSigner(t, "", nil, time.Hour)
	keys := files{"old.pem": old.pem(), "ann.pem": "\uFEFF" + ann.pem() + bob.pem(), "bob.pem": bob.pem()}
	s := open(t, authenticate.Kind, "{keys: {ann: [old.pem, ann.pem], bob: bob.pem}}", keys)
	s.signedBy(ann.sign(header, "body"), "ann")
	s.signedBy(old.sign(header, "body"), "ann")
	s.rejects(ann.sign(header, "changed"), "does not fit")
	s.rejects(bob.sign(header, "body"), "a key of ann")
	s.rejects(bob.certified("body"), "a key of ann")
	s.rejects(ann.sign(`{"alg": "none"}`, "body"), "not accepted")
	s.rejects(ann.sign(`{"alg": "HS256"}`, "body"), "not accepted")
	s.rejects(ann.sign(`{"alg": "ES256"}`, "body"), "does not fit")
	s.rejects(ann.sign(`{"alg": "EdDSA", "crit": ["exp"]}`, "body"), "crit")
	s.rejects(text("body"), "no signature in the property jws")
	s.rejects(text("body", "jws", "a.b.c"), "detached")
	open(t, authenticate.Kind, "{keys: {bob: bob.pem}}", keys).rejects(bob.sign(header, "body"), "ann has no registered key")
	open(t, authenticate.Kind, "{keys: {bob: bob.pem}, signer: any}", keys).signedBy(bob.sign(header, "body"), "bob")
}

func TestACertificateMustBeTrustedAndTheSenders(t *testing.T) {
	ca := newSigner(t, "ca", nil, time.Hour)
	ann, bob := newSigner(t, "ann", ca, time.Hour), newSigner(t, "bob", ca, time.Hour)
	s := open(t, authenticate.Kind, fmt.Sprintf("{ca_inline: %q}", ca.pem()), nil)
	s.signedBy(ann.certified("body"), "ann")
	s.rejects(ann.certified("changed"), "does not fit")
	s.rejects((&signer{bob.key, ann.certificate}).certified("body"), "does not fit")
	s.rejects(bob.certified("body"), `is for "bob"`)
	s.rejects(newSigner(t, "ann", ca, -time.Hour).certified("body"), "expired")
	s.rejects(newSigner(t, "ann", nil, time.Hour).certified("body"), "not trusted")
	s.rejects(ann.sign(`{"alg": "EdDSA"}`, "body"), "no certificate in x5c")
}

func TestAKeyThatCannotBeUsedIsAFault(t *testing.T) {
	private := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte("x")}))
	wantFault(t, authenticate.Kind, "\n keys:\n  ann: k.pem", files{"k.pem": private}, ":3: authenticate.keys.ann: expected a public key")
	wantFault(t, authenticate.Kind, "{keys_inline: {ann: ssh-ed25519 AAAA}}", nil, "expected PEM")
	wantFault(t, authenticate.Kind, "{}", nil, "give keys")
}
