package api

import (
	_ "embed"
	"net/http"

	"footprints/api/console"
)

//go:embed openapi.json
var openAPI []byte

func showOpenAPI(x *exchange) error {
	x.out = append(x.out, openAPI...)
	return x.send(http.StatusOK)
}

// showConsole needs no key, since the console's files hold no data.
func showConsole(x *exchange) error {
	if !console.Serve(x.w, x.route.URLParam("file")) {
		return refuseRoute(x)
	}
	return nil
}
