package cluster

import (
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"strings"
	"time"
)

const (
	// Anyone who reads the nodes table or opens a handshake can test guesses at the secret, so each must be slow.
	keyRounds = 600_000
	keySalt   = "footprints cluster key 1"
	peerName  = "footprints-peer"
)

// identity lets a node talk to every other that has a secret in common with it.
//
// Each secret derives a root certificate, which the node trusts. Every root also signs the node's
// own intermediate, and the node presents them all, so a peer finds a path to whichever root it has.
type identity struct {
	tls *tls.Config
	// fingerprints has one for each secret, separated by commas.
	fingerprints string
}

func deriveIdentity(secrets ...string) (*identity, error) {
	_, nodeKey, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	intermediate, leaf := template("footprints node", true), template(peerName, false)
	leaf.DNSNames = []string{peerName}
	if leaf, err = sign(leaf, nodeKey, intermediate, nodeKey); err != nil {
		return nil, err
	}
	chain, trusted := [][]byte{leaf.Raw}, x509.NewCertPool()
	var fingerprints []string
	for _, secret := range secrets {
		root, rootKey, err := deriveRoot(secret)
		if err != nil {
			return nil, err
		}
		signed, err := sign(intermediate, nodeKey, root, rootKey)
		if err != nil {
			return nil, err
		}
		trusted.AddCert(root)
		sum := sha256.Sum256(root.RawSubjectPublicKeyInfo)
		chain, fingerprints = append(chain, signed.Raw), append(fingerprints, hex.EncodeToString(sum[:16]))
	}
	return &identity{
		fingerprints: strings.Join(fingerprints, ","),
		tls: &tls.Config{
			MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{{Certificate: chain, PrivateKey: nodeKey}},
			ServerName: peerName, RootCAs: trusted, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert,
			SessionTicketsDisabled: true,
		},
	}, nil
}

func deriveRoot(secret string) (*x509.Certificate, ed25519.PrivateKey, error) {
	seed, err := pbkdf2.Key(sha256.New, secret, []byte(keySalt), keyRounds, ed25519.SeedSize)
	if err != nil {
		return nil, nil, err
	}
	key, root := ed25519.NewKeyFromSeed(seed), template("footprints cluster", true)
	root, err = sign(root, key, root, key)
	return root, key, err
}

func template(name string, isCA bool) *x509.Certificate {
	return &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC), // so no clock can be wrong for it
		IsCA: isCA, BasicConstraintsValid: true,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
}

func sign(subject *x509.Certificate, subjectKey ed25519.PrivateKey, issuer *x509.Certificate, issuerKey ed25519.PrivateKey) (*x509.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, subject, issuer, subjectKey.Public(), issuerKey)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}
