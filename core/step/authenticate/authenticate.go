// Package authenticate is the step that requires a signature of the body: a detached
// JWS (RFC 7515, appendix F) in a property, which stays with the message. It is not API.
package authenticate

import (
	"context"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sluicemq/sluice/core/message"
	"github.com/sluicemq/sluice/core/step"
	"github.com/sluicemq/sluice/core/step/internal/content"
)

// Kind is the key authenticate.
var Kind = step.Kind{
	Name: "authenticate", Doc: "Rejects a message unless it carries its sender's signature of the body, as a detached JWS. Give keys, authorities or both.",
	New: func() step.Settings { return new(settings) },
}

// signerProperty is where the step puts the name that it has verified.
const signerProperty = "signed_by"

type settings struct {
	Keys       map[string][]string `yaml:"keys" setting:"path" doc:"For each user, PEM files of its public keys or certificates."`
	KeysInline map[string][]string `yaml:"keys_inline" doc:"The same, as PEM text."`
	CAFile     string              `yaml:"ca_file" setting:"path" doc:"PEM authorities. A certificate from one, in the signature's x5c, vouches for the user in its common name."`
	CAInline   string              `yaml:"ca_inline" doc:"The same, as PEM text."`
	Property   string              `yaml:"property" default:"jws" doc:"The property that holds the signature."`
	Signer     string              `yaml:"signer" default:"sender" enum:"sender,any" doc:"Whose signature will do: the sender's, or that of anyone with a key or a certificate, as for messages that a flow brings in."`

	keys  map[string][]crypto.PublicKey
	roots *x509.CertPool
}

func (s *settings) Validate() error {
	var faults []error
	s.keys = map[string][]crypto.PublicKey{}
	register := func(user string, source content.Source) {
		keys, _, err := readPEM(source)
		for _, key := range keys {
			err = errors.Join(err, checkKey(key))
		}
		s.keys[user], faults = append(s.keys[user], keys...), append(faults, source.Fault(err))
	}
	for user, paths := range s.Keys {
		for _, path := range paths {
			register(user, content.Source{Key: "keys." + user, Path: path})
		}
	}
	for user, texts := range s.KeysInline {
		for _, text := range texts {
			register(user, content.Source{Key: "keys_inline." + user, Inline: text})
		}
	}
	for _, source := range []content.Source{{Key: "ca_file", Path: s.CAFile}, {Key: "ca_inline", Inline: s.CAInline}} {
		if source.Path != "" || source.Inline != "" {
			faults = append(faults, source.Fault(s.trust(source)))
		}
	}
	if len(faults) == 0 {
		return errors.New("give keys, ca_file or their inline forms")
	}
	return errors.Join(faults...)
}

func (s *settings) trust(source content.Source) error {
	_, certificates, err := readPEM(source)
	if err == nil && len(certificates) == 0 {
		return errors.New("expected a certificate, not a bare key")
	}
	if s.roots == nil {
		s.roots = x509.NewCertPool()
	}
	for _, certificate := range certificates {
		s.roots.AddCert(certificate)
	}
	return err
}

// readPEM returns the public keys of a source and its certificates. Of a chain, only
// the first certificate's key is its owner's.
func readPEM(source content.Source) (keys []crypto.PublicKey, certificates []*x509.Certificate, _ error) {
	text, err := source.Text()
	if err != nil {
		return nil, nil, err
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		var key crypto.PublicKey
		switch block.Type {
		case "PUBLIC KEY":
			key, err = x509.ParsePKIXPublicKey(block.Bytes)
		case "RSA PUBLIC KEY":
			key, err = x509.ParsePKCS1PublicKey(block.Bytes)
		case "CERTIFICATE":
			var certificate *x509.Certificate
			certificate, err = x509.ParseCertificate(block.Bytes)
			if err == nil && len(certificates) == 0 {
				key = certificate.PublicKey
			}
			certificates = append(certificates, certificate)
		default:
			err = fmt.Errorf("expected a public key or a certificate, not %.40s; openssl pkey -pubout writes the public half of a key", block.Type)
		}
		if err != nil {
			return nil, nil, err
		}
		if key != nil {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, nil, errors.New("expected PEM text, which starts with -----BEGIN")
	}
	return keys, certificates, nil
}

func (s *settings) Open(step.Env) (step.Step, error) { return s, nil }

func (s *settings) Run(ctx context.Context, m *message.Message) ([]*message.Message, error) {
	value, _ := m.Properties.Get(s.Property)
	compact, _ := value.Text()
	if compact == "" {
		return nil, step.Reject("it has no signature in the property %s", s.Property)
	}
	signed, err := parseSignature(compact, m.Body)
	if err != nil {
		return nil, step.Reject("the signature in the property %s: %v", s.Property, err)
	}
	signer, err := s.identify(ctx, signed, m.Sender)
	if err != nil {
		return nil, step.Reject("%v", err)
	}
	m.Properties.Delete(signerProperty)
	m.Properties.Set(signerProperty, message.String(signer))
	return step.Pass(m)
}

// identify returns who made the signature.
func (s *settings) identify(ctx context.Context, signed *signature, sender string) (string, error) {
	users := []string{sender}
	if s.Signer == "any" {
		users = slices.Sorted(maps.Keys(s.keys))
	}
	for _, user := range users {
		if ctx.Err() == nil && slices.ContainsFunc(s.keys[user], signed.madeBy) {
			return user, nil
		}
	}
	switch {
	case s.roots != nil && len(signed.chain) > 0:
		return s.certified(signed, sender)
	case s.Signer == "any":
		return "", errors.New("the signature does not fit this body and any registered key")
	case len(s.keys[sender]) > 0:
		return "", fmt.Errorf("the signature does not fit this body and a key of %s", sender)
	case s.roots != nil:
		return "", fmt.Errorf("%s has no registered key, and the signature has no certificate in x5c", sender)
	}
	return "", fmt.Errorf("%s has no registered key", sender)
}

func (s *settings) certified(signed *signature, sender string) (string, error) {
	leaf := signed.chain[0]
	options := x509.VerifyOptions{Roots: s.roots, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
	for _, intermediate := range signed.chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := leaf.Verify(options); err != nil {
		return "", fmt.Errorf("the signature's certificate is not trusted: %w", err)
	}
	switch name, err := leaf.Subject.CommonName, checkKey(leaf.PublicKey); {
	case err != nil:
		return "", fmt.Errorf("the signature's certificate: %w", err)
	case leaf.KeyUsage != 0 && leaf.KeyUsage&(x509.KeyUsageDigitalSignature|x509.KeyUsageContentCommitment) == 0:
		return "", errors.New("the signature's certificate is not meant for signing")
	case name == "" || s.Signer == "sender" && name != sender:
		return "", fmt.Errorf("the signature's certificate is for %q, and the sender is %q", name, sender)
	case !signed.madeBy(leaf.PublicKey):
		return "", errors.New("the signature does not fit this body and its certificate")
	default:
		return name, nil
	}
}
