package api

import (
	_ "embed"
	"net/http"

	"footprints/api/console"
	"footprints/api/widget"
)

// These routes need no key, since their files hold no data.

//go:embed openapi.json
var openAPI string

func serveOpenAPI(c *call, _ *route) error {
	c.raw(openAPI)
	return c.send(http.StatusOK)
}

func serveConsole(c *call, _ *route) error {
	if !console.Serve(&c.w, c.r.PathValue("file")) {
		return errNoRoute
	}
	return nil
}

func serveWidget(c *call, _ *route) error {
	widget.Serve(&c.w, c.r)
	return nil
}
