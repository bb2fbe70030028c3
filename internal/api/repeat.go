package api

import "slices"

// repeatable is the calls that change nothing but the audit log.
var repeatable = []string{
	string(State), string(Get), string(GetMany), string(Environment), string(Export), string(ExportMany), string(Template),
	string(List), string(Complete), string(History), string(Diff), string(Who), string(Wait), string(Unmatched),
	string(Audit), string(VerifyAudit), string(GetAuditExtent), string(ExportAudit), string(ListAccess), string(Backup),
	string(GetStatus), string(GetOverview), string(ListNodes), string(ShowNode), string(ListInvites), string(ListHubs),
	string(ListChecks), string(ShowCheck), string(ListHeld), string(GetHeldValues), string(ListRollouts),
	string(ListRotations), string(TryRotation), string(AwaitRotation), string(Search),
}

// Repeatable reports whether the call of this name may be made again when its answer was lost.
func Repeatable(call string) bool { return slices.Contains(repeatable, call) }

// endless is the streams that may go on for hours. A hub that hands over does not wait for them.
var endless = []string{string(Wait), string(AwaitRotation), string(Audit)}

// Endless reports whether the call of this name is a stream that its caller must be ready to take up again.
func Endless(call string) bool { return slices.Contains(endless, call) }
