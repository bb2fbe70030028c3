package api

import (
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"postern/internal/localapi"
	"postern/internal/names"
)

// The calls on age, expiry and exposure.
const (
	Search   localapi.Call[SearchRequest, Found]      = "ls/search"
	Describe localapi.Call[DescribeRequest, []Listed] = "describe"
	Dismiss  localapi.Call[DismissRequest, []string]  = "node/dismiss"
)

// The longest owner and note, in characters.
const (
	MaxOwner = 100
	MaxNote  = 500
)

// RecentRead is for how long a secret counts as used after someone has read it.
const RecentRead = 90 * 24 * time.Hour

// Listed is a secret's current version, with its age, expiry, owner and note.
type Listed struct {
	Version
	// Since is when the value was first stored. A rollback, a copy and a move keep it.
	Since time.Time `json:"since"`
	// Expires is zero if the value has no date. ByCertificate says that it was read from the value.
	Expires       time.Time `json:"expires,omitzero"`
	ByCertificate bool      `json:"by_certificate,omitempty"`
	Owner         string    `json:"owner,omitempty"`
	Note          string    `json:"note,omitempty"`
}

// Details changes a secret's expiry, owner or note. A nil field stays as it is, and an empty one is cleared.
type Details struct {
	// Expires is a time in RFC 3339, or Never.
	Expires *string `json:"expires,omitempty"`
	Owner   *string `json:"owner,omitempty"`
	Note    *string `json:"note,omitempty"`
}

// Never is the expiry of a value that does not expire. It also overrides the date of a certificate in the value.
const Never = "never"

// Check returns an error if the details are not valid.
func (d Details) Check() error {
	if d.Expires != nil && *d.Expires != "" && *d.Expires != Never {
		if t, err := time.Parse(time.RFC3339, *d.Expires); err != nil || t.Unix() <= 0 || t.UTC().Year() > 9999 {
			return CodeInvalid.Errorf("an expiry is %q, or a time after 1970 such as 2030-01-31T00:00:00Z", Never)
		}
	}
	if err := checkLine("an owner", d.Owner, MaxOwner); err != nil {
		return err
	}
	return checkLine("a note", d.Note, MaxNote)
}

func checkLine(what string, text *string, most int) error {
	switch {
	case text == nil:
	case utf8.RuneCountInString(*text) > most:
		return CodeInvalid.Errorf("%s has at most %d characters", what, most)
	case !utf8.ValidString(*text) || strings.ContainsFunc(*text, func(r rune) bool { return !unicode.IsGraphic(r) }):
		return CodeInvalid.Errorf("%s is one line of text, with no control characters", what)
	}
	return nil
}

// DescribeRequest changes the details of secrets that are set, and makes no version.
type DescribeRequest struct {
	Names []string `json:"names"`
	Details
}

// SearchRequest picks the secrets that match all of its fields that are set.
type SearchRequest struct {
	Prefix string `json:"prefix,omitempty"`
	// Expiring picks those that expire within this time, or have expired.
	Expiring  *time.Duration `json:"expiring_ns,omitempty"`
	OlderThan time.Duration  `json:"older_than_ns,omitempty"`
	Unused    bool           `json:"unused,omitempty"`
	// Removed looks at the names that are no longer set, and at the last value of each.
	Removed bool `json:"removed,omitempty"`
	// ExposedTo is names or ids of nodes. ReadBy is users, as the audit log names them. Together they are one
	// filter, which matches the secrets that any of them has had.
	ExposedTo []string `json:"exposed_to,omitempty"`
	ReadBy    []string `json:"read_by,omitempty"`
}

// Found is what a search has picked.
type Found struct {
	Secrets []Listed `json:"secrets"`
	// Caveats are sentences on what the list covers, and what it may lack.
	Caveats []string `json:"caveats,omitempty"`
}

// DismissRequest stops `status` from reporting the secrets that revoked or removed nodes have had.
type DismissRequest struct {
	// Nodes are names or ids.
	Nodes []string `json:"nodes,omitempty"`
	All   bool     `json:"all,omitempty"`
}

// Overdue is the secrets that should be changed.
type Overdue struct {
	Expiry  ExpiryCounts `json:"expiry,omitzero"`
	Exposed Exposed      `json:"exposed,omitzero"`
	// Stopped is the derived values that have not followed their sources.
	Stopped []string `json:"stopped,omitempty"`
	// Failure is why they could not be counted.
	Failure string `json:"failure,omitempty"`
}

// ExpiryCounts sums up the secrets that have a date.
type ExpiryCounts struct {
	Expired int `json:"expired"`
	// Expiring counts those that have not expired, but will soon enough to alert. Within is that setting.
	Expiring int           `json:"expiring"`
	Within   time.Duration `json:"within_ns"`
	// Earliest is the first of all their dates, past or not.
	Earliest time.Time `json:"earliest"`
}

// Exposed is the secrets whose present values revoked or removed nodes have had.
type Exposed struct {
	// Nodes lists the first few nodes, in the form that --exposed-to takes. Machines counts them all.
	Nodes    []string `json:"nodes"`
	Machines int      `json:"machines"`
	Secrets  int      `json:"secrets"`
	// Uncounted says that the hub is locked, and cannot count. Nodes then lists those that may know a secret.
	Uncounted bool `json:"uncounted,omitempty"`
}

// Lines has a sentence each for stopped values, expiry and exposure, if there is something to do.
func (o Overdue) Lines() (lines []string) {
	if o.Failure != "" {
		return []string{"The hub cannot tell which secrets have expired or are exposed: " + o.Failure + "."}
	}
	if o.Stopped != nil {
		lines = append(lines, fmt.Sprintf("Derived values that have stopped following their sources: %s. "+
			"`postern ls` says why: "+
			"define each again, or remove it.", names.Summarise(o.Stopped)))
	}
	if e := o.Expiry; e.Expired+e.Expiring > 0 {
		const day = 24 * time.Hour
		lines = append(lines, fmt.Sprintf("Secrets that have expired: %d. That expire soon: %d. "+
			"See `postern ls --expiring %dd`.",
			e.Expired, e.Expiring, (e.Within+day-1)/day))
	}
	e := o.Exposed
	if len(e.Nodes) == 0 {
		return lines
	}
	nodes := strings.Join(e.Nodes, ", ")
	if more := e.Machines - len(e.Nodes); more > 0 {
		nodes += fmt.Sprintf(" and %d more", more)
	}
	if e.Uncounted {
		return append(lines, "Revoked nodes may still know secrets, which a locked hub cannot count: "+nodes+".")
	}
	return append(lines, fmt.Sprintf("Secrets that revoked nodes still know: %d (%s). "+
		"Change what `postern ls --exposed-to %s` lists, or run `postern node dismiss %[3]s`.",
		e.Secrets, nodes, e.Nodes[0]))
}
