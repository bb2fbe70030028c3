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

// longRunning is the streams that may last for hours. A hub that hands over does not wait for them.
var longRunning = []string{string(Wait), string(AwaitRotation), string(Audit)}

// LongRunning reports whether the call is a stream that its caller must be ready to resume.
func LongRunning(call string) bool { return slices.Contains(longRunning, call) }
