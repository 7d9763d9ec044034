package cluster

import (
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"math/big"
	"time"
)

const (
	// Anyone who reads the nodes table or opens a handshake can test guesses at the secret, so each must be slow.
	keyRounds = 600_000
	keySalt   = "footprints cluster key 1"
	peerName  = "footprints-peer"
)

// identity is the one certificate that every holder of the secret derives, presents and trusts.
type identity struct {
	tls         *tls.Config
	fingerprint string
}

func deriveIdentity(secret string) (*identity, error) {
	seed, err := pbkdf2.Key(sha256.New, secret, []byte(keySalt), keyRounds, ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	key := ed25519.NewKeyFromSeed(seed)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), DNSNames: []string{peerName},
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC), // so no clock can be wrong for it
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(certificate)
	sum := sha256.Sum256(certificate.RawSubjectPublicKeyInfo)
	return &identity{
		fingerprint: hex.EncodeToString(sum[:16]),
		tls: &tls.Config{
			MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}},
			ServerName: peerName, RootCAs: trusted, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert,
			SessionTicketsDisabled: true,
		},
	}, nil
}
