package api

import "github.com/go-chi/chi/v5"

// Router lets tests see every route.
func (s *Server) Router() *chi.Mux { return s.router }
