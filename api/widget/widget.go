// Package widget serves the script that defines the <footprints-visitors> element.
// The script is built from src by `make generate` and committed, so that building the server needs no Node.
package widget

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"net/http"
	"time"
)

//go:embed widget.js
var script []byte

var etag = fmt.Sprintf(`"%x"`, sha256.Sum256(script))

// Serve answers with the script. It holds no secret, so a page of any origin may load it, also as a module.
func Serve(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Type", "text/javascript; charset=utf-8")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Access-Control-Allow-Origin", "*")
	header.Set("Cross-Origin-Resource-Policy", "cross-origin")
	header.Set("Cache-Control", "public, max-age=300")
	header.Set("ETag", etag)
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(script))
}
