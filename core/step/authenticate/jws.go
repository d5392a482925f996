package authenticate

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	_ "crypto/sha256" // for crypto.Hash.New
	_ "crypto/sha512"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
)

const (
	minRSABits = 2048 // RFC 7518, section 3.3
	maxChain   = 8
)

type algorithm struct {
	family string
	hash   crypto.Hash
	curve  string
}

// algorithms are the public-key ones of RFC 7518, 8037 and 9864. A shared secret would not prove who signed.
var algorithms = map[string]algorithm{
	"RS256": {"RS", crypto.SHA256, ""}, "RS384": {"RS", crypto.SHA384, ""}, "RS512": {"RS", crypto.SHA512, ""},
	"PS256": {"PS", crypto.SHA256, ""}, "PS384": {"PS", crypto.SHA384, ""}, "PS512": {"PS", crypto.SHA512, ""},
	"ES256": {"ES", crypto.SHA256, "P-256"}, "ES384": {"ES", crypto.SHA384, "P-384"}, "ES512": {"ES", crypto.SHA512, "P-521"},
	"EdDSA": {family: "Ed"}, "Ed25519": {family: "Ed"},
}

// A signature is a JWS that has been joined to its payload, and not yet verified.
type signature struct {
	algorithm
	signed []byte // the signing input, or its digest if the algorithm has a hash
	value  []byte
	chain  []*x509.Certificate
}

func parseSignature(compact string, body []byte) (*signature, error) {
	parts := strings.SplitN(strings.TrimSpace(compact), ".", 4)
	if len(parts) != 3 || parts[1] != "" {
		return nil, errors.New("expected a detached JWS, which is HEADER..SIGNATURE with nothing between the dots")
	}
	var header struct {
		Alg  string   `json:"alg"`
		B64  *bool    `json:"b64"`
		Crit []string `json:"crit"`
		X5C  [][]byte `json:"x5c"`
	}
	text, err := base64.RawURLEncoding.DecodeString(parts[0])
	if err == nil {
		err = json.Unmarshal(text, &header)
	}
	if err != nil {
		return nil, fmt.Errorf("its header is not JSON in unpadded base64url: %w", err)
	}
	s := &signature{algorithm: algorithms[header.Alg]}
	unencoded := header.B64 != nil && !*header.B64 // RFC 7797
	s.value, err = base64.RawURLEncoding.Strict().DecodeString(parts[2])
	switch {
	case s.family == "":
		return nil, fmt.Errorf("the algorithm %.20q is not accepted; use ES256, EdDSA, PS256, RS256 or a longer form of these", header.Alg)
	case err != nil:
		return nil, errors.New("its last part is not unpadded base64url")
	case slices.ContainsFunc(header.Crit, func(name string) bool { return name != "b64" }):
		return nil, errors.New("its crit names an extension other than b64")
	case unencoded && len(header.Crit) == 0:
		return nil, errors.New("its header has b64, which crit must then name")
	case len(header.X5C) > maxChain:
		return nil, fmt.Errorf("its x5c has over %d certificates", maxChain)
	}
	for _, der := range header.X5C {
		certificate, err := x509.ParseCertificate(der)
		if err != nil {
			return nil, fmt.Errorf("its x5c: %w", err)
		}
		s.chain = append(s.chain, certificate)
	}
	s.signed = []byte(parts[0] + ".")
	if unencoded {
		s.signed = append(s.signed, body...)
	} else {
		s.signed = base64.RawURLEncoding.AppendEncode(s.signed, body)
	}
	if s.hash != 0 {
		digest := s.hash.New()
		digest.Write(s.signed)
		s.signed = digest.Sum(nil)
	}
	return s, nil
}

func (s *signature) madeBy(key crypto.PublicKey) bool {
	switch key := key.(type) {
	case *rsa.PublicKey:
		return s.family == "RS" && rsa.VerifyPKCS1v15(key, s.hash, s.signed, s.value) == nil ||
			s.family == "PS" && rsa.VerifyPSS(key, s.hash, s.signed, s.value, nil) == nil
	case *ecdsa.PublicKey:
		size := (key.Params().BitSize + 7) / 8
		return s.curve == key.Params().Name && len(s.value) == 2*size &&
			ecdsa.Verify(key, s.signed, new(big.Int).SetBytes(s.value[:size]), new(big.Int).SetBytes(s.value[size:]))
	case ed25519.PublicKey:
		return s.family == "Ed" && ed25519.Verify(key, s.signed, s.value)
	}
	return false
}

// checkKey refuses a key that no accepted algorithm can use.
func checkKey(key crypto.PublicKey) error {
	switch key := key.(type) {
	case *rsa.PublicKey:
		if key.N.BitLen() >= minRSABits {
			return nil
		}
	case *ecdsa.PublicKey:
		if key.Params().BitSize >= 256 {
			return nil
		}
	case ed25519.PublicKey:
		return nil
	}
	return fmt.Errorf("the key must be Ed25519, P-256, P-384, P-521, or RSA of %d bits or more", minRSABits)
}
