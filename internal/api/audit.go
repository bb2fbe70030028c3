package api

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"postern/internal/localapi"
	"postern/internal/wire"
)

// More calls on the audit log.
const (
	GetAuditExtent localapi.Call[none, AuditExtent] = "audit/extent"
	// ExportAudit gives the bytes of an archive, or none if no row is old enough. It removes nothing.
	ExportAudit localapi.Stream[ArchiveRequest, []byte] = "audit/export"
	// CutAudit removes the rows of an archive that has been stored.
	CutAudit localapi.Call[SavedArchive, Archived] = "audit/cut"
)

// AuditRow is one act. It has no field for a value.
type AuditRow struct {
	Time  time.Time `json:"time"`
	Actor string    `json:"actor"`
	// Hub is the member on which the actor gave the command, if there are several.
	Hub     string        `json:"hub,omitempty"`
	Action  string        `json:"action"`
	Node    string        `json:"node,omitempty"`
	Target  string        `json:"target,omitempty"`
	Secrets []AuditSecret `json:"secrets,omitempty"`
	Detail  string        `json:"detail,omitempty"`
	// Refused is why the act did not happen.
	Refused string `json:"refused,omitempty"`
}

// AuditSecret is a name, and the version that the act concerned, if one.
type AuditSecret struct {
	Name    string `json:"name"`
	Version uint64 `json:"version,omitempty"`
}

// AuditEntry is a AuditRow in its place in the chain.
type AuditEntry struct {
	Seq uint64 `json:"seq"`
	AuditRow
	// More is how many secrets a brief request has left out of the AuditRow.
	More int         `json:"more,omitempty"`
	Hash wire.Digest `json:"hash"`
}

// AuditHead is the end of a whole chain.
type AuditHead struct {
	Rows uint64      `json:"rows"`
	Hash wire.Digest `json:"hash"`
	// Archived is how many of the first rows were not checked, since they are in archives.
	Archived uint64 `json:"archived,omitempty"`
}

// AuditExtent says that the hub has the rows after Archived, up to Last.
type AuditExtent struct {
	Archived uint64 `json:"archived"`
	Last     uint64 `json:"last"`
}

// ArchiveRequest picks the oldest rows: either those from Before a time, or Through a row.
type ArchiveRequest struct {
	Before  time.Time `json:"before,omitzero"`
	Through uint64    `json:"through,omitempty"`
}

// SavedArchive is a file with the rows from First to Through, of which the last has Hash.
type SavedArchive struct {
	File    string      `json:"file,omitempty"`
	First   uint64      `json:"first,omitempty"`
	Through uint64      `json:"through,omitempty"`
	Hash    wire.Digest `json:"hash,omitzero"`
}

// Archived is how many Rows have left the hub.
type Archived struct {
	Rows uint64 `json:"rows"`
	SavedArchive
	// NotFreed is why the database still takes their space.
	NotFreed string `json:"not_freed,omitempty"`
}

// DescribedSecrets is how many secrets Describe names.
const DescribedSecrets = 8

// Describe words what a row is about, on one line.
func (e AuditEntry) Describe() string {
	named := min(len(e.Secrets), DescribedSecrets)
	words := append(make([]string, 0, 2*DescribedSecrets), strings.Trim(e.Node+"/"+e.Target, "/"))
	for _, s := range e.Secrets[:named] {
		if s.Version == 0 {
			words = append(words, s.Name)
		} else {
			words = append(words, s.Name+":"+strconv.FormatUint(s.Version, 10))
		}
	}
	if more := len(e.Secrets) - named + e.More; more > 0 {
		words = append(words, fmt.Sprintf("and %d more", more))
	}
	if e.Detail != "" {
		words = append(words, "("+e.Detail+")")
	}
	if e.Hub != "" {
		words = append(words, "[on "+e.Hub+"]")
	}
	if e.Refused != "" {
		words = append(words, "REFUSED: "+e.Refused)
	}
	return strings.TrimSpace(strings.Join(words, " "))
}

// AuditRequest picks the newest Limit rows that match, or all if Limit is 0.
type AuditRequest struct {
	Limit  int       `json:"limit,omitempty"`
	Prefix string    `json:"prefix,omitempty"`
	Node   string    `json:"node,omitempty"`
	Since  time.Time `json:"since,omitzero"`
	Actor  string    `json:"actor,omitempty"`
	// After, if set, is a row's number. Limit then picks the oldest rows.
	After *uint64 `json:"after,omitempty"`
	// Follow goes on with new rows as they come. Limit is only for those that are there already.
	Follow bool `json:"follow,omitempty"`
	// Before, if set, is a row's number.
	Before uint64 `json:"before,omitempty"`
	// Brief keeps only a few secrets of a row, first those that Prefix picks, and counts the rest.
	Brief bool `json:"brief,omitempty"`
}
