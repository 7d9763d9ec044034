package api_test

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"footprints/actors/command"
	"footprints/api"
	"footprints/internal/visit"
)

const (
	tokenSecret = "0123456789abcdef0123456789abcdef"
	inAnHour    = noon/1000 + 3600
)

func sign(method jwt.SigningMethod, secret any, claims jwt.MapClaims) string {
	token, err := jwt.NewWithClaims(method, claims).SignedString(secret)
	if err != nil {
		panic(err)
	}
	return token
}

func tokenWith(claims jwt.MapClaims) string {
	return sign(jwt.SigningMethodHS256, []byte(tokenSecret), claims)
}

func tokenFor(member, scope string) string {
	return tokenWith(jwt.MapClaims{"sub": member, "scope": scope, "exp": inAnHour})
}

func withTokens(c *api.Config, _ *fakeService) {
	c.Keys = api.Keys{Full: []string{"full"}, TokenSecrets: []string{tokenSecret}}
}

func TestBadTokensAreRefusedWithTheirCause(t *testing.T) {
	t.Parallel()
	_, c := newFake(t, withTokens)
	good := jwt.MapClaims{"sub": "42", "scope": "badge", "exp": inAnHour}
	changed := func(name string, value any) string {
		claims := maps.Clone(good)
		if claims[name] = value; value == nil {
			delete(claims, name)
		}
		return tokenWith(claims)
	}
	for token, mention := range map[string]string{
		changed("exp", noon/1000):          "has expired",
		changed("exp", nil):                "needs an exp",
		changed("exp", "soon"):             "needs an exp",
		changed("exp", noon/1000+25*3600):  "24 hours",
		changed("exp", noon):               "24 hours",
		changed("exp", 1e300):              "",
		changed("exp", 9.22e18):            "",
		changed("nbf", inAnHour):           "not valid yet",
		changed("sub", nil):                "needs a sub",
		changed("sub", 4.2):                "needs a sub",
		changed("scope", []string{"read"}): "needs a scope",

		sign(jwt.SigningMethodHS256, []byte(tokenSecret+"x"), good):         "--token-secret",
		sign(jwt.SigningMethodHS256, []byte("full"), good):                  "--token-secret",
		sign(jwt.SigningMethodHS512, []byte(tokenSecret), good):             "HS256",
		sign(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, good): "HS256",
		tokenSecret: "not one of this server's",
	} {
		expectProblem(as(c, token), 401, visit.Unauthorized, "GET", "/spaces/42/stats", "", mention)
	}
	for _, token := range []string{changed("sub", 42), changed("exp", noon/1000+24*3600), changed("scope", " openid  badge "), changed("iss", "site")} {
		as(c, token).Must(200, "GET", "/spaces/42/stats", "")
	}
}

func TestARecordTokenLearnsNothingOfItsVisit(t *testing.T) {
	t.Parallel()
	replies := map[string]command.Reply{}
	for number, name := range command.Outcome_name {
		replies[name] = command.Reply{Result: &command.VisitResult{Outcome: command.Outcome(number), Limit: 5, Used: 5, RetryAfter: int64(time.Second)}}
	}
	for _, code := range []visit.Code{visit.Unavailable, visit.Unknown, visit.Internal} {
		replies[string(code)] = command.Reply{Err: visit.Errorf(code, "it failed")}
	}
	_, c := newFake(t, func(config *api.Config, f *fakeService) {
		withTokens(config, f)
		f.answer = func(_ context.Context, c command.Command) command.Reply { return replies[c.Traits().Subject] }
	})
	c = as(c, tokenFor("ann", "record"))
	for space := range replies {
		answer := c.Must(204, "POST", "/spaces/"+space+"/visits", `{"source":"search"}`)
		if answer.Header.Del("Date"); len(answer.Header) != 0 || answer.Body != "" {
			t.Errorf("%s shows %v %s", space, answer.Header, answer.Body)
		}
		if body := c.Must(200, "POST", "/batch", batchOf("POST /spaces/"+space+"/visits")).Body; body != `{"responses":[{"status":204}]}` {
			t.Errorf("%s shows %s in a batch", space, body)
		}
	}
}

func TestARecordTokenVisitsOnlyAsItsMember(t *testing.T) {
	t.Parallel()
	s := newServer(t, withAllKeys)
	ann := as(s.Client, tokenFor("ann", "record read"))
	for _, field := range []string{`"visitor_id":"cal"`, `"visitor_id":"ann"`, `"visitor_name":""`, `"visited_at":1772971100`, `"visit_id":"k"`} {
		expectProblem(ann, 403, visit.Forbidden, "POST", bobsVisits, "{"+field+"}", "only source and anonymous")
	}
	expectProblem(ann, 403, visit.Forbidden, "POST", bobsVisits+"?include=unread", "{}", "token")
	expectProblem(ann, 400, visit.Invalid, "POST", bobsVisits, `{"source":"`+strings.Repeat("x", 33)+`"}`, "source")
	ann.Must(204, "POST", bobsVisits, "")
	ann.Must(204, "POST", bobsVisits, `{"anonymous":true}`)
	full := as(s.Client, "full")
	if got := fmt.Sprint(full.IDs("bob"), " ", full.Stats("bob").Total); got != "ann 2" {
		t.Errorf("bob has %s", got)
	}
}

func TestOnlyListedOriginsMayReadAnswers(t *testing.T) {
	t.Parallel()
	const site, allow = "https://example.com", "Access-Control-Allow-Origin"
	_, c := newFake(t, func(config *api.Config, f *fakeService) {
		withTokens(config, f)
		config.CORSOrigins = []string{site}
	})
	for origin, want := range map[string]string{site: site, "https://example.com.example.org": "", "http://example.com": "", "null": ""} {
		page := c.With("Origin", origin)
		preflight := page.With("Access-Control-Request-Method", "DELETE").With("Access-Control-Request-Headers", "authorization,content-type")
		for _, header := range []interface{ Get(string) string }{
			preflight.Must(200, "OPTIONS", "/spaces/bob/visitors/ann", "").Header,
			as(page, tokenFor("bob", "badge")).Must(200, "GET", "/spaces/bob/stats", "").Header,
			page.Must(401, "GET", "/spaces/bob/stats", "").Header,
		} {
			if header.Get(allow) != want || header.Get("Access-Control-Allow-Credentials") != "" {
				t.Errorf("%s got %v", origin, header)
			}
		}
	}
}

func TestWithoutKeysAListedOriginStillNeedsAToken(t *testing.T) {
	t.Parallel()
	const site = "http://localhost:3000"
	_, c := newFake(t, func(config *api.Config, _ *fakeService) {
		config.Keys.TokenSecrets, config.CORSOrigins = []string{tokenSecret}, []string{site}
	})
	page := c.With("Origin", site)
	expectProblem(page, 403, visit.Forbidden, "GET", "/spaces/bob/stats", "", "token")
	as(page, tokenFor("bob", "badge")).Must(200, "GET", "/spaces/bob/stats", "")
	as(c, tokenFor("ann", "badge")).Must(403, "GET", "/spaces/bob/stats", "")
	as(c, "undefined").Must(401, "GET", "/spaces/bob/stats", "")
	c.Must(200, "GET", "/spaces/bob/stats", "")
}

func TestTokensCannotTakeAllTheRoomForWork(t *testing.T) {
	t.Parallel()
	_, c := newFake(t, func(config *api.Config, f *fakeService) {
		withTokens(config, f)
		config.MaxWorkBytes = 100 << 10
	})
	large := batchOf() + strings.Repeat(" ", 60<<10)
	as(c, "full").Must(200, "POST", "/batch", large)
	as(c, tokenFor("ann", "badge")).Must(503, "POST", "/batch", large)
}
