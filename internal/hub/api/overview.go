package api

import (
	"postern/internal/hub/checks"
	"postern/internal/hub/vault"
	"postern/internal/localapi"
	"postern/internal/wire"
)

// GetOverview counts the whole fleet and lists a page of it, so that its size
// does not grow with the fleet's.
const GetOverview localapi.Call[OverviewRequest, Overview] = "overview"

const (
	// MaxPage is the most items on a Page.
	MaxPage = 500
	// Problems stands for every state that is not online, up or Good.
	Problems = "problems"
)

// OverviewRequest picks a page of each list. A zero Query picks nothing.
type OverviewRequest struct {
	Nodes  Query `json:"nodes"`
	Checks Query `json:"checks"`
	Held   Query `json:"held"`
}

// Query picks the items that match all of its fields that are set.
type Query struct {
	// Text is words, each of which must be part of some name or label, in any case.
	Text  string `json:"text,omitempty"`
	State string `json:"state,omitempty"`
	// Node, Name and Change are exact. Name is a check's, or a held target's.
	Node   string `json:"node,omitempty"`
	Name   string `json:"name,omitempty"`
	Change uint64 `json:"change,omitempty"`

	Offset int `json:"offset,omitempty"`
	Limit  int `json:"limit,omitempty"`
}

// Page is some of the Matching items, from Offset on, with problems first.
type Page[Item any] struct {
	Items    []Item `json:"items"`
	Offset   int    `json:"offset"`
	Matching int    `json:"matching"`
}

// Overview is what the dashboard shows. Its counts ignore the queries.
type Overview struct {
	Vault       vault.State  `json:"vault"`
	Revision    uint64       `json:"revision"`
	Unconfirmed bool         `json:"unconfirmed,omitempty"`
	Backup      BackupStatus `json:"backup,omitzero"`
	// Rollouts are those in progress.
	Rollouts []Rollout `json:"rollouts"`

	NodeCounts   map[Link]int             `json:"node_counts"`
	TargetCounts map[wire.TargetState]int `json:"target_counts"`
	CheckCounts  map[wire.Verdict]int     `json:"check_counts"`

	Nodes  Page[NodeBrief]     `json:"nodes"`
	Checks Page[checks.Series] `json:"checks"`
	Held   Page[Held]          `json:"held"`
}

// NodeBrief is a node with its most urgent targets, how many More it has, and no sources.
type NodeBrief struct {
	Node
	More int `json:"more,omitempty"`
}
