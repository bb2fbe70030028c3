package dashboard

import (
	"bytes"
	"cmp"
	"context"
	"html/template"
	"maps"
	"net/http"
	"net/url"
	"strconv"

	"postern/internal/api"
	"postern/internal/localapi"
	"postern/internal/wire"
)

type site struct {
	Dashboard
	hub       *line
	templates *template.Template
	decisions decisions
}

func parseTemplates(command string) (*template.Template, error) {
	return template.New("").Funcs(functions(command)).ParseFS(files, "templates/*.html")
}

// view is what a template is given.
type view struct {
	Dashboard
	api.Overview
	// Tab is the part of the menu that the page belongs to.
	Tab, Title string
	// Still is a page that does not refresh itself.
	Still  bool
	Params url.Values
	// Body is the page's own.
	Body any
}

// page serves the template of that name, with what fill adds to its view.
func (s *site) page(name string, fill func(context.Context, *view) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v := &view{Dashboard: s.Dashboard, Params: r.URL.Query()}
		if err := fill(r.Context(), v); err != nil {
			s.render(w, v.describe(err), "error", v)
			return
		}
		s.render(w, http.StatusOK, name, v)
	}
}

// pulse tells a page that does not refresh whether the hub still answers.
func (s *site) pulse(w http.ResponseWriter, r *http.Request) {
	if _, err := ask(r.Context(), s.hub, api.State, localapi.None{}); err != nil && !refused(err) {
		v := &view{Dashboard: s.Dashboard}
		s.render(w, v.describe(err), "error", v)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

// describe makes v the page for err. That tries again unless the hub refused, since each refusal leaves an audit row.
func (v *view) describe(err error) (status int) {
	v.Body, v.Still = wire.Printable(err.Error()), refused(err)
	if v.Still {
		v.Title = "The hub refused"
		return http.StatusConflict
	}
	v.Title = "The hub does not answer"
	return http.StatusBadGateway
}

func (s *site) render(w http.ResponseWriter, status int, name string, v *view) {
	var page bytes.Buffer
	if err := s.templates.ExecuteTemplate(&page, name+".html", v); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = page.WriteTo(w) // the browser has gone
}

// number is a parameter, or 0 if it is no number.
func (v *view) number(key string) int {
	n, _ := strconv.ParseUint(v.Params.Get(key), 10, 31)
	return int(n)
}

// query is the filter in the page's URL.
func (v *view) query(limit int) api.Query {
	return api.Query{
		Text: v.Params.Get("q"), State: v.Params.Get("state"), Node: v.Params.Get("node"), Name: v.Params.Get("name"),
		Change: uint64(v.number("change")), Offset: v.number("from"), Limit: limit,
	}
}

// With links to this page with one parameter changed, and from the list's start unless that is the change.
func (v *view) With(key, value string) string {
	params := maps.Clone(v.Params)
	params.Del("from")
	if params.Set(key, value); value == "" {
		params.Del(key)
	}
	return "?" + params.Encode()
}

// Filtered reports whether a list that is empty may be so only because of the filter.
func (v *view) Filtered() bool {
	return cmp.Or(v.Params.Get("q"), v.Params.Get("state"), v.Params.Get("node"), v.Params.Get("name")) != ""
}

// CanSend is false while a resumed rollout would reach no node.
func (v *view) CanSend() bool { return v.Vault == api.Unlocked && !v.Unconfirmed }

// pager is where a page stands in its list. A link is empty at that end.
type pager struct {
	First, Last, Matching int
	Previous, Next        string
}

func pagerOf[Item any](v *view, page api.Page[Item], limit int) pager {
	p := pager{First: page.Offset + 1, Last: page.Offset + len(page.Items), Matching: page.Matching}
	if page.Offset > 0 {
		p.Previous = v.With("from", strconv.Itoa(max(0, page.Offset-limit)))
	}
	if p.Last < p.Matching {
		p.Next = v.With("from", strconv.Itoa(p.Last))
	}
	return p
}
