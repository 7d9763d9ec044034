package main_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"math/big"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"footprints/internal/testkit/apitest"
	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
)

func overwrite(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

// saveCertificate writes a new certificate and its key into one file.
func saveCertificate(t *testing.T, path string, serial int64) {
	t.Helper()
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{SerialNumber: big.NewInt(serial)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	key, _ := x509.MarshalPKCS8PrivateKey(private)
	overwrite(t, path, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}))+
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
}

func TestKeysSecretsAndCertificatesAreReloaded(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	fullFile, appFile, secretFile, certFile := dir+"/full", dir+"/app", dir+"/secret", dir+"/cert"
	oldSecret, newSecret := strings.Repeat("a", 32), strings.Repeat("b", 32)
	overwrite(t, fullFile, "full-1")
	overwrite(t, appFile, "app-1")
	overwrite(t, secretFile, oldSecret)
	saveCertificate(t, certFile, 1)
	server := proctest.Start(t, "--database-url", pgtest.URL(t), "--api-key-file", fullFile, "--app-key-file", appFile,
		"--token-secret-file", secretFile, "--tls-cert", certFile, "--tls-key", certFile)

	var serial int64
	c := apitest.New(t, server.URL)
	c.HTTP = &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{
		InsecureSkipVerify: true,
		VerifyConnection:   func(s tls.ConnectionState) error { serial = s.PeerCertificates[0].SerialNumber.Int64(); return nil },
	}}}
	accepts := func(bearer string) bool {
		return c.With("Authorization", "Bearer "+bearer).Do("GET", "/spaces/bob/stats", "").Status == http.StatusOK
	}
	token := func(secret string) string {
		claims := jwt.MapClaims{"sub": "bob", "scope": "badge", "exp": time.Now().Add(time.Hour).Unix()}
		signed, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(secret))
		return signed
	}

	overwrite(t, fullFile, "") // which holds back no other file
	overwrite(t, appFile, "app-2\n")
	overwrite(t, secretFile, newSecret)
	saveCertificate(t, certFile, 2)
	proctest.Eventually(t, "the new values", func() bool {
		return accepts("app-2") && accepts(token(newSecret)) && serial == 2 && strings.Contains(server.Logs(), "is empty")
	})
	if accepts("app-1") || accepts(token(oldSecret)) || !accepts("full-1") {
		t.Error("want the replaced values refused, and those of the emptied file kept")
	}

	overwrite(t, certFile, "broken")
	server.Signal(syscall.SIGHUP)
	proctest.Eventually(t, "the signal to reload every file", func() bool {
		return strings.Count(server.Logs(), "msg=reloaded flag=app-key-file") == 2 && strings.Contains(server.Logs(), "--tls-cert and --tls-key")
	})
	if !accepts("app-2") || serial != 2 || strings.Contains(server.Logs(), "app-2") || server.Stop() != 0 {
		t.Errorf("after SIGHUP the certificate is number %d, and the log is:\n%s", serial, server.Logs())
	}
}

func TestBadKeysAndOriginsNameTheirFlag(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("k", 32)
	for _, flags := range [][]string{
		{"--token-secret=short"}, {"--token-secret=" + long, "--read-key=" + long}, {"--app-key=same", "--api-key=same"},
		{"--cors-origin=example.com"}, {"--cors-origin=https://example.com/app"}, {"--cors-origin=https://*"},
		{"--visitor-total-limit=-1"}, {"--revisit-interval=30"},
	} {
		name, _, _ := strings.Cut(flags[0], "=")
		expectRefusal(t, name, append([]string{"serve", "--listen", "127.0.0.1:0"}, flags...)...)
	}
}

func TestSpansReachACollectorAndSIGHUPIsHarmless(t *testing.T) {
	t.Parallel()
	exports := make(chan string, 100)
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		exports <- string(body)
	}))
	defer collector.Close()
	server := proctest.Env{"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL}.Start(t, "--database-url", pgtest.URL(t), "--access-log")
	server.Signal(syscall.SIGHUP)
	apitest.New(t, server.URL).With("X-Request-Id", "r-17").Visit("private-space", "private-visitor")
	if code := server.Stop(); code != 0 {
		t.Fatalf("the exit code is %d", code)
	}
	var spans string
	for len(exports) > 0 {
		spans += <-exports
	}
	logs := server.Logs()
	if !strings.Contains(spans, "POST /spaces/{id}/visits") || !strings.Contains(logs, "request_id=r-17") || strings.Contains(spans+logs, "private-") {
		t.Errorf("want the route and no ids in the spans %q and the log:\n%s", spans, logs)
	}
}
