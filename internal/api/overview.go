package api

import (
	"time"

	"postern/internal/localapi"
	"postern/internal/wire"
)

// GetOverview returns everything for one page of the dashboard, because over SSH each call is a round trip. The
// answer has a bounded size, however large the fleet, the vault and the log are.
const GetOverview localapi.Call[OverviewRequest, Overview] = "overview/fleet"

const (
	// MaxPage is the most items on a Page.
	MaxPage = 500
	// AuditReach is the most rows that one request searches. It limits the cost of a filter that few rows match.
	AuditReach = 100_000
	// Problems stands for every state that is not online, up or Good.
	Problems = "problems"
	// HasRotation is the state of a secret that has a rotation.
	HasRotation = "rotated"
)

// OverviewRequest picks a page of each list. A zero Query picks nothing.
type OverviewRequest struct {
	Nodes   Query `json:"nodes"`
	Checks  Query `json:"checks"`
	Held    Query `json:"held"`
	Secrets Query `json:"secrets"`
	// ChangesBefore, if set, asks for the changes before that revision, or for the latest if it is 0.
	ChangesBefore *uint64 `json:"changes_before,omitempty"`
	// HeldNames limits the new versions that all held pushes list together. Each push may always list a few.
	HeldNames int `json:"held_names,omitempty"`
	// Node, if set, is one to show in full.
	Node *string `json:"node,omitempty"`
	// Audit, if set, picks among the AuditReach rows from where it starts.
	Audit *AuditRequest `json:"audit,omitempty"`
}

// Query picks the items that match all of its fields that are set.
type Query struct {
	// Text is words, each of which must be part of some name or label, in any case.
	// Among nodes, KEY=VALUE is a whole label, and a secret's name picks those that `who` lists.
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
	Vault           VaultState        `json:"vault"`
	Revision        uint64            `json:"revision"`
	Unconfirmed     bool              `json:"unconfirmed,omitempty"`
	Backup          BackupStatus      `json:"backup,omitzero"`
	FailingWebhooks map[string]string `json:"failing_webhooks,omitempty"`
	Upkeep
	// Sees is the prefixes that the caller may see. It is nil for an administrator.
	Sees     []string `json:"sees,omitempty"`
	MayAudit bool     `json:"may_audit,omitempty"`

	Hubs  *Hubs  `json:"hubs,omitempty"`
	Stale *Stale `json:"stale,omitempty"`
	// TroubledRotations counts those that need an operator.
	TroubledRotations int `json:"troubled_rotations,omitempty"`
	// Overdue is set only with a page of nodes or secrets.
	Overdue Overdue `json:"overdue,omitzero"`
	// Rollouts are those in progress, and Finished the latest of the other prefixes.
	Rollouts []RolloutBrief `json:"rollouts"`
	Finished []RolloutBrief `json:"finished"`

	NodeCounts   map[NodeState]int        `json:"node_counts"`
	TargetCounts map[wire.TargetState]int `json:"target_counts"`
	CheckCounts  map[wire.Verdict]int     `json:"check_counts"`

	Nodes   Page[NodeBrief]   `json:"nodes"`
	Checks  Page[CheckSeries] `json:"checks"`
	Held    Page[HeldBrief]   `json:"held"`
	Secrets Page[SecretBrief] `json:"secrets"`
	Changes ChangePage        `json:"changes,omitzero"`
	Audit   AuditRows         `json:"audit,omitzero"`
	// HeldBeyond counts the held pushes that the caller lacks the access to see. It counts only the caller's
	// targets that match the query's node and name.
	HeldBeyond int `json:"held_beyond,omitempty"`

	// Node is the one that was asked for. If MoreReceived is set, its list of secrets is cut short.
	Node         NodeDetail `json:"node,omitzero"`
	MoreReceived bool       `json:"more_received,omitempty"`
}

// NodeBrief is a node with its most urgent targets, how many More it has, and no grants, selectors or sources.
type NodeBrief struct {
	Node
	More int `json:"more,omitempty"`
	// LeftoverCount stands for its Leftovers.
	LeftoverCount int `json:"leftover_count,omitempty"`
}

// SecretBrief is a secret with how many Targets select it, and how many Checks log in with it.
type SecretBrief struct {
	Listed
	// Expiring says that its date is past, or near enough to alert.
	Expiring bool      `json:"expiring,omitempty"`
	Targets  int       `json:"targets"`
	Checks   int       `json:"checks"`
	Rotation *Rotation `json:"rotation,omitempty"`
	// Derived counts the values that name it as a source, and AdminOf the rotations whose admin logs in with it.
	Derived int `json:"derived,omitempty"`
	AdminOf int `json:"admin_of,omitempty"`
}

// ChangePage is some changes, the newest first. Next is the ChangesBefore of the next page, or 0.
type ChangePage struct {
	Changes []ChangeBrief `json:"changes"`
	Next    uint64        `json:"next,omitempty"`
}

// ChangeBrief is one revision with its first few Versions. More counts the rest.
type ChangeBrief struct {
	Revision  uint64    `json:"revision"`
	Time      time.Time `json:"time"`
	Actor     string    `json:"actor"`
	Versions  []Version `json:"versions"`
	More      int       `json:"more,omitempty"`
	TakenBack bool      `json:"taken_back,omitempty"`
	// Targets counts those that it concerns, by the state that `--wait` would give. It is empty if TakenBack.
	Targets map[wire.TargetState]int `json:"targets"`
}

// HeldBrief is a push with only the first few Secrets that differ, removed ones included. It counts the others.
type HeldBrief struct {
	Held
	MoreNew   int  `json:"more_new,omitempty"`
	Unchanged int  `json:"unchanged,omitempty"`
	MayDecide bool `json:"may_decide,omitempty"`
}

// RolloutBrief is a rollout with the number of secrets that it Changed. It names them only if they are few.
type RolloutBrief struct {
	Rollout
	Changed    int  `json:"changed"`
	MayOperate bool `json:"may_operate,omitempty"`
}

// Open reports whether r is in progress.
func (r Rollout) Open() bool { return r.State.Open() }

// AuditRows is brief rows, the newest first.
type AuditRows struct {
	Rows []AuditEntry `json:"rows"`
	// Next is the Before of the next page, or 0 at the start of the log.
	Next uint64 `json:"next,omitempty"`
	// Archived is the last row that the hub no longer has.
	Archived uint64 `json:"archived,omitempty"`
}
