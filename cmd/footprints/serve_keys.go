package main

import (
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"footprints/api"
)

const minTokenSecretBytes = 32

// secretFlag is a flag of keys or token secrets, with the flag that names a file of more.
type secretFlag struct {
	name, file string
	given      []string
	check      func(flag, value string) error
	// values are those in force: the given ones, and the file's as of its last good read.
	values []string
}

// keyFlags are all the flags that make up api.Keys.
type keyFlags struct{ full, app, read, record, tokenSecret secretFlag }

// loadKeys gives each file a reloader of its own, so that a broken file does not hold back the others.
func (s *service) loadKeys() (*keyFlags, error) {
	k := &keyFlags{
		full:        secretFlag{name: "api-key", file: s.APIKeyFile, given: s.APIKey, check: checkKey},
		app:         secretFlag{name: "app-key", file: s.AppKeyFile, given: s.AppKey, check: checkKey},
		read:        secretFlag{name: "read-key", file: s.ReadKeyFile, given: s.ReadKey, check: checkKey},
		record:      secretFlag{name: "record-key", file: s.RecordKeyFile, given: s.RecordKey, check: checkKey},
		tokenSecret: secretFlag{name: "token-secret", file: s.TokenSecretFile, given: s.TokenSecret, check: checkTokenSecret},
	}
	for _, flag := range k.all() {
		if flag.file != "" {
			s.reloaders = append(s.reloaders, newReloader(flag.name+"-file", func() error {
				err := k.load(flag)
				s.routes.SetKeys(k.keys())
				return err
			}, flag.file))
		}
		if err := k.load(flag); err != nil {
			return nil, err
		}
	}
	if !k.keys().Any() && !api.IsLoopback(s.Listen) && !s.listensOnSocket() {
		return nil, fmt.Errorf("--listen %s can be reached from other machines, so it needs --api-key", s.Listen)
	}
	return k, nil
}

func (k *keyFlags) all() []*secretFlag {
	return []*secretFlag{&k.full, &k.app, &k.read, &k.record, &k.tokenSecret}
}

func (k *keyFlags) keys() api.Keys {
	return api.Keys{Full: k.full.values, App: k.app.values, Read: k.read.values, Record: k.record.values, TokenSecrets: k.tokenSecret.values}
}

// load reads one flag's values. If it fails it changes nothing. An empty file fails, so no reload can leave the server without keys.
func (k *keyFlags) load(flag *secretFlag) error {
	values, err := readSecrets(flag.name, flag.file, slices.Clone(flag.given)...)
	if err != nil {
		return err
	}
	for i := range values {
		values[i] = strings.TrimSpace(values[i])
		if err := flag.check(flag.name, values[i]); err != nil {
			return err
		}
		for _, other := range k.all() {
			if other != flag && slices.Contains(other.values, values[i]) {
				return fmt.Errorf("--%s and --%s share a key, which would give it the rights of both", other.name, flag.name)
			}
		}
	}
	flag.values = values
	return nil
}

func checkKey(flag, key string) error {
	if key == "" || strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return fmt.Errorf("--%s must be printable ASCII without spaces, and not empty", flag)
	}
	return nil
}

func checkTokenSecret(flag, secret string) error {
	if len(secret) < minTokenSecretBytes {
		return fmt.Errorf("each --%s must have at least %d bytes; make one with: openssl rand -hex 32", flag, minTokenSecretBytes)
	}
	return nil
}

// certificate is the TLS certificate that new connections get.
type certificate struct {
	certFile, keyFile string
	current           atomic.Pointer[tls.Certificate]
}

// load changes nothing if it fails, as it does while only one of the two files has been replaced.
func (c *certificate) load() error {
	pair, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
	if err != nil {
		return fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	c.current.Store(&pair)
	return nil
}

func (c *certificate) tlsConfig() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.current.Load(), nil },
	}
}
