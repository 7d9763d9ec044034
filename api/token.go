package api

import (
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"footprints/actors/command"
	"footprints/internal/visit"
)

const (
	maxTokenLife = 24 * time.Hour
	// maxClockSkew lets a backend whose clock is a little ahead sign a token for the full maxTokenLife.
	maxClockSkew = 30 * time.Second
)

var scopes = map[string]command.Role{
	"badge": command.BadgeScope, "read": command.ReadScope, "manage": command.ManageScope, "record": command.RecordScope,
}

func badToken(cause string) error {
	return visit.Errorf(visit.Unauthorized, "the token in the Authorization header %s", cause)
}

// verifyToken checks a browser's HS256 JWT. Words of its scope that are unknown allow nothing.
func verifyToken(token string, secrets []string, now visit.Time) (identity, error) {
	var keys jwt.VerificationKeySet
	for _, secret := range secrets {
		keys.Keys = append(keys.Keys, []byte(secret))
	}
	claims := jwt.MapClaims{}
	_, err := jwt.ParseWithClaims(token, claims, func(*jwt.Token) (any, error) { return keys, nil },
		jwt.WithValidMethods([]string{"HS256"}), jwt.WithExpirationRequired(), jwt.WithTimeFunc(now.Std), jwt.WithJSONNumber())
	switch {
	case errors.Is(err, jwt.ErrTokenExpired):
		return identity{}, badToken("has expired")
	case errors.Is(err, jwt.ErrTokenNotValidYet):
		return identity{}, badToken("is not valid yet, by its nbf")
	case errors.Is(err, jwt.ErrTokenInvalidClaims):
		return identity{}, badToken("needs an exp, in Unix seconds")
	case err != nil:
		return identity{}, badToken("is not an HS256 JWT signed with a --token-secret")
	}
	expiry, _ := claims.GetExpirationTime() // which parsing has checked
	if expiry.Unix() > now.Add(maxTokenLife+maxClockSkew).Std().Unix() {
		return identity{}, badToken("has an exp more than 24 hours ahead")
	}
	caller, err := callerOf(claims)
	return identity{caller: caller, bearer: token, expiry: visit.TimeOf(expiry.Time)}, err
}

func callerOf(claims jwt.MapClaims) (caller command.Caller, err error) {
	switch sub := claims["sub"].(type) {
	case string:
		caller.Member = sub
	case json.Number:
		if isInteger(sub.String()) {
			caller.Member = sub.String()
		}
	}
	if visit.CheckID("sub", caller.Member) != nil {
		return command.Caller{}, badToken("needs a sub that is a member's id")
	}
	scope, ok := claims["scope"].(string)
	if !ok && claims["scope"] != nil {
		return command.Caller{}, badToken("needs a scope that is one string, of words with spaces between them")
	}
	for word := range strings.FieldsSeq(scope) {
		caller.Roles |= scopes[word]
	}
	return caller, nil
}
