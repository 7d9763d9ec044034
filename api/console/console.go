// Package console is the web page for watching a server. Its files are served as they are written, with no build step.
package console

import (
	"cmp"
	"embed"
	"net/http"
	"path"
)

//go:embed static
var files embed.FS

// policy lets the page reach only its own server, but for members' avatars.
// Trusted Types also make the browser refuse any text as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' http: https:; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// The machine's own table of types is not used, as a wrong entry there would stop the scripts from loading.
var types = map[string]string{".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

// Serve answers with the named file, or with the page if name is empty. If there is no such file it writes nothing.
func Serve(w http.ResponseWriter, name string) (found bool) {
	text, err := files.ReadFile("static/" + cmp.Or(name, "index.html"))
	if err != nil || path.Ext(name) == ".html" { // the page's relative links only work from the root
		return false
	}
	header := w.Header()
	header.Set("Content-Type", types[cmp.Or(path.Ext(name), ".html")]+"; charset=utf-8")
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-cache")
	_, _ = w.Write(text) // the client has gone, and there is nobody to tell
	return true
}
