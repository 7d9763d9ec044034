package client

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"strings"
	"time"
)

// The scopes of a browser token. All but ScopeRecord reach only the member's own space.
const (
	ScopeBadge  = "badge"  // stats and counts
	ScopeRead   = "read"   // those, visitors and events
	ScopeManage = "manage" // the seen mark, removals and blocks
	ScopeRecord = "record" // the member's visits to any space
)

const (
	minSecretBytes   = 32
	maxTokenLifetime = 24 * time.Hour
)

// SignToken makes a member's browser token, an HS256 JWT, with the server's --token-secret.
func SignToken(secret, member string, lifetime time.Duration, scopes ...string) (string, error) {
	secret = strings.TrimSpace(secret)
	switch {
	case len(secret) < minSecretBytes:
		return "", invalid("the token secret must have at least 32 bytes")
	case lifetime <= 0 || lifetime > maxTokenLifetime:
		return "", invalid("a token's lifetime must be above 0 and at most 24 hours")
	case member == "":
		return "", invalid("member is empty")
	}
	if err := checkText("member", member); err != nil {
		return "", err
	}
	claims, err := json.Marshal(map[string]any{"sub": member, "scope": strings.Join(scopes, " "), "exp": time.Now().Add(lifetime).Unix()})
	if err != nil {
		return "", err
	}
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode([]byte(`{"alg":"HS256","typ":"JWT"}`)) + "." + encode(claims)
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(signed))
	return signed + "." + encode(mac.Sum(nil)), nil
}
