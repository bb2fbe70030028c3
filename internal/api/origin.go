package api

import (
	"slices"

	"postern/internal/localapi"
)

// The calls on values that come from other values.
const (
	Derive   localapi.Call[DeriveRequest, Edited]   = "derive"
	Template localapi.Call[Ref, Plain]              = "template"
	Copy     localapi.Call[CopyRequest, Edited]     = "cp"
	Move     localapi.Call[CopyRequest, Edited]     = "mv"
	Diff     localapi.Call[DiffRequest, Comparison] = "diff"
)

// HiddenSecret stands in for a name outside the caller's scope.
const HiddenSecret = "a secret that you may not see"

// Origin is where a version comes from, if it was not simply set. It is never changed.
type Origin struct {
	// Sources are the secrets that it is derived from. A Link has one, and the same value.
	Sources []string `json:"sources,omitempty"`
	Link    bool     `json:"link,omitempty"`
	// Follows says that this version was made because a source changed, not by a command on this name.
	Follows bool `json:"follows,omitempty"`
	// MovedFrom is the name that it had before `mv`. Earlier says that it was not the current version then.
	MovedFrom string `json:"moved_from,omitempty"`
	Earlier   bool   `json:"earlier,omitempty"`
	// Author is the user by whose right it reads its sources. It is empty for root and the hub's own user.
	Author string `json:"author,omitempty"`
	// Stopped says why it has kept its earlier value, and not followed its sources.
	Stopped Stop `json:"stopped,omitempty"`
}

// Stop is why a derived value has not followed its sources.
type Stop string

// The reasons.
const (
	AccessEnded   Stop = "access-ended"
	AuthorUnknown Stop = "author-unknown"
	TemplateFails Stop = "template-fails"
)

// WhyStopped is empty for a value that follows its sources.
func (o Origin) WhyStopped() string {
	switch o.Stopped {
	case AccessEnded:
		return o.Author + ", who defined it, may no longer get its sources"
	case AuthorUnknown:
		return o.Author + ", who defined it, or a group cannot be looked up: it is gone, or its directory is down"
	case TemplateFails:
		return o.Author + "'s template fails on the new values of its sources"
	}
	return ""
}

// OrZero returns *o, or the zero Origin if o is nil.
func (o *Origin) OrZero() Origin {
	if o == nil {
		return Origin{}
	}
	return *o
}

// Redacted returns a copy of o with HiddenSecret in place of each name that the caller may not see.
func (o *Origin) Redacted(sees func(name string) bool) *Origin {
	if o == nil {
		return nil
	}
	shown := *o
	shown.Sources = slices.Clone(o.Sources)
	for i, source := range o.Sources {
		if !sees(source) {
			shown.Sources[i] = HiddenSecret
		}
	}
	if o.MovedFrom != "" && !sees(o.MovedFrom) {
		shown.MovedFrom = HiddenSecret
	}
	return &shown
}

// IsDerived reports whether the version has sources. o may be nil.
func (o *Origin) IsDerived() bool { return o != nil && len(o.Sources) > 0 }

// DeriveRequest makes Name a derived value: from a Template, or as a Link to one secret.
type DeriveRequest struct {
	Name       string `json:"name"`
	Template   Plain  `json:"template,omitzero"`
	Link       string `json:"link,omitempty"`
	AllowEmpty bool   `json:"allow_empty,omitempty"`
	// Overwrite lets a link replace a value that is not derived. It is needed because the two names are easily
	// swapped.
	Overwrite bool `json:"overwrite,omitempty"`
	// IfMissing leaves a name that is set as it is.
	IfMissing bool `json:"if_missing,omitempty"`
	Details
	Care
}

// Clear clears the template.
func (r DeriveRequest) Clear() { r.Template.Clear() }

// CopyRequest copies or moves a secret, or all that are in and below a folder, as one revision.
type CopyRequest struct {
	From string `json:"from"`
	// To is the new name. For one secret, it may be a folder to put it in.
	To string `json:"to"`
	// Overwrite replaces secrets that are there already.
	Overwrite bool `json:"overwrite,omitempty"`
	// Force moves a name that is in use.
	Force bool `json:"force,omitempty"`
	Care
}

// DiffRequest compares two folders, or two versions.
type DiffRequest struct {
	A Ref `json:"a"`
	B Ref `json:"b"`
	// Values asks for those that differ.
	Values bool `json:"values,omitempty"`
}

// Comparison is what Diff finds, by key.
type Comparison []Compared

// Compared is one key of two folders, or two versions. A side that lacks it has no Name.
type Compared struct {
	Key    string     `json:"key"`
	Result DiffResult `json:"result"`
	A      Side       `json:"a,omitzero"`
	B      Side       `json:"b,omitzero"`
}

// Side is one half of a comparison.
type Side struct {
	Ref
	Value *Plain `json:"value,omitempty"`
}

// DiffResult is how two sides compare.
type DiffResult string

// The results.
const (
	Same    DiffResult = "same"
	Differs DiffResult = "differs"
	OnlyInA DiffResult = "only-in-a"
	OnlyInB DiffResult = "only-in-b"
)

// Clear clears every value.
func (c Comparison) Clear() {
	for _, pair := range c {
		for _, value := range []*Plain{pair.A.Value, pair.B.Value} {
			if value != nil {
				value.Clear()
			}
		}
	}
}
