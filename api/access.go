package api

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/netip"
	"strings"

	"footprints/actors/command"
	"footprints/internal/visit"
)

// Keys are the bearer keys that a Server accepts, and the secrets that browser tokens may be signed with.
type Keys struct{ Full, App, Read, Record, TokenSecrets []string }

// Any reports whether a key is set. With none, the local machine's own programs are trusted.
func (k Keys) Any() bool { return len(k.Full)+len(k.App)+len(k.Read)+len(k.Record) > 0 }

// audience says who may reach a route. What they may then do is decided for each command.
type audience uint8

const (
	// authenticated routes need a key or a token or, on a server without keys, a local caller.
	authenticated audience = iota
	// keyOptional routes hold no data. A server without keys still serves them only to local callers.
	keyOptional
	// anyone is for health probes and the widget's script.
	anyone
)

var (
	errNoKey       = visit.Errorf(visit.Unauthorized, "this needs an Authorization header: Bearer, a space, and the key or token")
	errWrongKey    = visit.Errorf(visit.Unauthorized, "the key in the Authorization header is not one of this server's")
	errForeignHost = visit.Errorf(visit.Forbidden, "with no --api-key set, the Host header must name this machine, as localhost or 127.0.0.1")
	errCrossSite   = visit.Errorf(visit.Forbidden, "with no --api-key set, a page from another Origin needs a token")
)

// identity is a caller who has been authenticated.
type identity struct {
	caller command.Caller
	// bearer is the key or token, or empty for a local caller of a server without keys.
	bearer string
	// expiry is zero unless the caller has a token.
	expiry visit.Time
}

func (i *identity) hasToken() bool { return i.caller.Member != "" }

// keyring is one generation of Keys. It never changes: a reload replaces it.
type keyring struct {
	keys    []hashedKey
	secrets []string
}

type hashedKey struct {
	sum  [sha256.Size]byte
	role command.Role
}

// SetKeys replaces the keys and token secrets. Event streams that the new ones would refuse end within a heartbeat.
func (s *Server) SetKeys(keys Keys) {
	ring := &keyring{secrets: keys.TokenSecrets}
	for role, list := range map[command.Role][]string{
		command.FullKey: keys.Full, command.AppKey: keys.App, command.ReadKey: keys.Read, command.RecordKey: keys.Record,
	} {
		for _, key := range list {
			ring.keys = append(ring.keys, hashedKey{sha256.Sum256([]byte(key)), role})
		}
	}
	s.keyring.Store(ring)
}

func (s *Server) authenticate(w http.ResponseWriter, r *http.Request, audience audience) (identity, error) {
	ring := s.keyring.Load()
	bearer := bearerOf(r)
	switch {
	case audience == anyone:
		return identity{}, nil
	case len(ring.keys) == 0 && !ring.mayBeToken(bearer):
		return identity{caller: command.Caller{Roles: command.FullKey}}, checkLocal(w, r)
	case audience == keyOptional:
		return identity{}, nil
	case bearer == "":
		return identity{}, errNoKey
	}
	return ring.identify(bearer, s.Service)
}

func bearerOf(r *http.Request) string {
	scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(bearer)
}

// mayBeToken keeps a malformed token from passing as a local caller on a server that has secrets and no keys.
func (k *keyring) mayBeToken(bearer string) bool { return bearer != "" && len(k.secrets) > 0 }

func (k *keyring) identify(bearer string, clock interface{ Now() visit.Time }) (identity, error) {
	var onStack [128]byte
	sum := sha256.Sum256(append(onStack[:0], bearer...))
	var roles command.Role
	for i := range k.keys {
		roles |= k.keys[i].role * command.Role(subtle.ConstantTimeCompare(sum[:], k.keys[i].sum[:]))
	}
	switch {
	case roles != 0:
		return identity{caller: command.Caller{Roles: roles}, bearer: bearer}, nil
	case len(k.secrets) > 0 && strings.Count(bearer, ".") == 2:
		return verifyToken(bearer, k.secrets, clock.Now())
	}
	return identity{}, errWrongKey
}

var (
	crossOrigin = http.NewCrossOriginProtection()

	// proxyHeaders are in the canonical form that net/http gives to names.
	proxyHeaders = []string{
		"Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Forwarded-Port",
		"X-Forwarded-Server", "X-Forwarded-Prefix", "X-Real-Ip", "Cf-Connecting-Ip", "True-Client-Ip",
	}
)

// checkLocal refuses a request that reached loopback on someone else's behalf. A proxy forwards the whole internet,
// and any site can point a browser on this machine, or a DNS name, at loopback.
func checkLocal(w http.ResponseWriter, r *http.Request) error {
	if sign := proxySign(r); sign != "" {
		return visit.Errorf(visit.Forbidden, "this request seems to come through a proxy (%s), which needs the server to have an --api-key", sign)
	}
	readableByOtherOrigin := w.Header()["Access-Control-Allow-Origin"] != nil
	switch {
	case !IsLoopback(r.Host):
		return errForeignHost
	case readableByOtherOrigin || crossOrigin.Check(r) != nil:
		return errCrossSite
	}
	return nil
}

func proxySign(r *http.Request) string {
	if !r.ProtoAtLeast(1, 1) {
		return "HTTP/1.0"
	}
	for _, name := range proxyHeaders {
		if r.Header[name] != nil {
			return name
		}
	}
	return ""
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
