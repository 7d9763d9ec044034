package api

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/netip"
	"strings"

	"footprints/internal/visit"
)

// Keys are the bearer keys that a Server accepts.
type Keys struct{ Full, Read, Record []string }

// Any reports whether a key is set. With none, only the local machine's own programs are trusted.
func (k Keys) Any() bool { return len(k.Full)+len(k.Read)+len(k.Record) > 0 }

type permission uint8

const (
	mayRead permission = 1 << iota
	mayRecord
	mayChange

	needsNoKey permission = 0
	mayDoAll              = mayRead | mayRecord | mayChange
)

var (
	errNoKey       = visit.Errorf(visit.Unauthorized, "this needs an Authorization header: Bearer, a space, and the key")
	errWrongKey    = visit.Errorf(visit.Unauthorized, "the key in the Authorization header is not one of this server's")
	errWeakKey     = visit.Errorf(visit.Forbidden, "the key may not do this: a read key can only GET, and a record key can only post visits")
	errForeignHost = visit.Errorf(visit.Forbidden, "with no --api-key set, the Host header must name this machine, as localhost or 127.0.0.1")
	errCrossSite   = visit.Errorf(visit.Forbidden, "with no --api-key set, a page from another Origin may not write")
)

type gate struct {
	keys    []hashedKey
	origins *http.CrossOriginProtection
}

type hashedKey struct {
	sum    [sha256.Size]byte
	grants permission
}

func newGate(keys Keys) gate {
	g := gate{origins: http.NewCrossOriginProtection()}
	for grants, list := range map[permission][]string{mayDoAll: keys.Full, mayRead: keys.Read, mayRecord: keys.Record} {
		for _, key := range list {
			g.keys = append(g.keys, hashedKey{sha256.Sum256([]byte(key)), grants})
		}
	}
	return g
}

// admit returns all that the request may do, if that includes what it needs.
func (g *gate) admit(r *http.Request, needs permission) (granted permission, err error) {
	if len(g.keys) == 0 {
		// A browser on this machine is not to be trusted: any site can point it, or a DNS name, at loopback.
		switch {
		case !IsLoopback(r.Host):
			return 0, errForeignHost
		case g.origins.Check(r) != nil:
			return 0, errCrossSite
		}
		return mayDoAll, nil
	}
	if needs == needsNoKey {
		return 0, nil
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return 0, errNoKey
	}
	sum := sha256.Sum256([]byte(strings.TrimSpace(token)))
	for i := range g.keys {
		granted |= g.keys[i].grants * permission(subtle.ConstantTimeCompare(sum[:], g.keys[i].sum[:]))
	}
	switch {
	case granted == 0:
		return 0, errWrongKey
	case granted&needs == 0:
		return 0, errWeakKey
	}
	return granted, nil
}

// IsLoopback reports whether a host, with or without a port, can only mean this machine.
func IsLoopback(address string) bool {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.Trim(address, "[]")
	}
	if strings.EqualFold(host, "localhost") {
		return true
	}
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback()
}
