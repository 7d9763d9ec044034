package main

import (
	"embed"
	"errors"
	"html/template"
	"io"
	"log"
	"net/http"
	"time"

	"footprints/client"
)

var (
	//go:embed static
	static embed.FS

	//go:embed page.html
	pageSource   string
	pageTemplate = template.Must(template.New("page").Parse(pageSource))
)

// site is the part that a real site would write. Its backend holds the app key, and its pages get tokens.
type site struct {
	footprints    *client.Client
	footprintsURL string
	tokenSecret   string
}

func newSite(footprintsURL, appKey, tokenSecret string) (*site, error) {
	footprints, err := client.New(footprintsURL, client.WithKey(appKey))
	return &site{footprints, footprintsURL, tokenSecret}, err
}

func (s *site) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", http.RedirectHandler("/members/otter?as=otter", http.StatusFound))
	mux.Handle("GET /static/", http.FileServerFS(static))
	mux.Handle("GET /members/{id}", signedIn(s.showProfile))
	mux.Handle("GET /token", signedIn(s.issueToken))
	mux.Handle("POST /hide-me", signedIn(s.setHidden))
	return http.NewCrossOriginProtection().Handler(mux)
}

// signedIn stands in for a site's sessions. It takes the viewer from the address, so that two windows can be two members.
func signedIn(handle func(w http.ResponseWriter, r *http.Request, viewer member) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		viewer, ok := findMember(r.URL.Query().Get("as"))
		if !ok {
			http.Error(w, "Sign in by adding ?as=otter to the address.", http.StatusUnauthorized)
			return
		}
		w.Header().Set("Cache-Control", "no-store")
		if err := handle(w, r, viewer); err != nil {
			log.Print(err)
			http.Error(w, "Something went wrong. The terminal has the cause.", http.StatusInternalServerError)
		}
	}
}

// showProfile records the visit, and reads all that the page shows, in one request.
func (s *site) showProfile(w http.ResponseWriter, r *http.Request, viewer member) error {
	owner, ok := findMember(r.PathValue("id"))
	if !ok {
		http.NotFound(w, r)
		return nil
	}
	var batch client.Batch
	visit := batch.Record(client.Visit{SpaceID: owner.ID, VisitorID: viewer.ID})
	stats := batch.SelectStats(owner.ID, "", "total_visits", "unique_visitors")
	badge := batch.SelectStats(viewer.ID, "", "unread")
	profile := batch.Profile(viewer.ID)
	if err := errors.Join(s.footprints.Send(r.Context(), &batch), stats.Err, badge.Err, profile.Err); err != nil {
		return err
	}
	return pageTemplate.Execute(w, map[string]any{
		"Footprints": s.footprintsURL, "Members": members, "Owner": owner, "Viewer": viewer,
		"Stats": stats.Value, "Unread": badge.Value.Unread, "Hidden": profile.Value.State == client.Hidden,
		"Recorded": visit.Value.Recorded, // a visit past its rate limit must not cost the viewer the page
	})
}

// issueToken is what the widget calls, at first and whenever its token has expired.
func (s *site) issueToken(w http.ResponseWriter, _ *http.Request, viewer member) error {
	token, err := client.SignToken(s.tokenSecret, viewer.ID, 15*time.Minute, client.ScopeRead, client.ScopeManage)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/plain")
	_, err = io.WriteString(w, token)
	return err
}

// setHidden is the "Hide me" switch. A site that bans members must not let it overwrite that state.
func (s *site) setHidden(w http.ResponseWriter, r *http.Request, viewer member) error {
	state := client.Visible
	if r.URL.Query().Get("hidden") == "true" {
		state = client.Hidden
	}
	if err := s.footprints.UpdateProfile(r.Context(), viewer.ID, client.ProfileChange{State: state}); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
