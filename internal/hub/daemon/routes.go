package daemon

import (
	"context"
	"net/http"

	"postern/internal/api"
	"postern/internal/hub"
	"postern/internal/localapi"
)

// routes is the calls that the active hub answers. own.go and members.go have the few others.
func (d *daemon) routes(h *hub.Hub) http.Handler {
	mux := http.NewServeMux()

	localapi.Handle(mux, api.Init, h.Init)
	localapi.Handle(mux, api.InviteHub, func(c caller, request api.HubInviteRequest) (api.HubInvited, error) { return d.invite(h, c, request) })
	localapi.HandleSlow(mux, api.ListHubs, func(ctx context.Context, c caller, _ none) (api.Hubs, error) { return d.listHubs(ctx, h, c) })

	localapi.HandleSlow(mux, api.Set, h.Set)
	localapi.Handle(mux, api.Get, h.Get)
	localapi.Handle(mux, api.GetMany, h.GetMany)
	localapi.Handle(mux, api.Environment, h.Environment)
	localapi.Handle(mux, api.List, h.List)
	localapi.Handle(mux, api.Search, h.Search)
	localapi.Handle(mux, api.Describe, h.Describe)
	localapi.Handle(mux, api.Complete, h.Complete)
	localapi.Handle(mux, api.History, h.History)
	localapi.Handle(mux, api.Remove, h.Remove)
	localapi.HandleSlow(mux, api.Rollback, h.Rollback)
	localapi.HandleSlow(mux, api.Derive, h.Derive)
	localapi.Handle(mux, api.Template, h.Template)
	localapi.HandleSlow(mux, api.Copy, h.Copy)
	localapi.HandleSlow(mux, api.Move, h.Move)
	localapi.Handle(mux, api.Diff, h.Diff)
	localapi.Handle(mux, api.Who, h.Who)
	localapi.HandleStream(mux, api.Wait, h.Wait)
	localapi.HandleStream(mux, api.Audit, h.Audit)
	localapi.Handle(mux, api.VerifyAudit, h.VerifyAudit)
	localapi.Handle(mux, api.GetAuditExtent, h.AuditExtent)
	localapi.HandleStream(mux, api.ExportAudit, h.ExportAudit)
	localapi.HandleSlow(mux, api.CutAudit, h.CutAudit)
	localapi.Handle(mux, api.ListAccess, h.ListAccess)

	localapi.Handle(mux, api.GetStatus, h.Status)
	localapi.Handle(mux, api.GetOverview, h.Overview)
	localapi.Handle(mux, api.Invite, h.Invite)
	localapi.Handle(mux, api.ListNodes, h.ListNodes)
	localapi.Handle(mux, api.ShowNode, h.ShowNode)
	localapi.Handle(mux, api.Grant, h.Grant)
	localapi.Handle(mux, api.Label, h.Label)
	localapi.Handle(mux, api.Endpoint, h.Endpoint)
	localapi.Handle(mux, api.Poll, h.Poll)
	localapi.HandleSlow(mux, api.PollAndWait, h.PollAndWait)
	localapi.Handle(mux, api.Unmatched, h.Unmatched)
	localapi.Handle(mux, api.ResetMark, h.ResetMark)
	localapi.Handle(mux, api.Revoke, h.Revoke)
	localapi.Handle(mux, api.RevokeNodes, h.RevokeNodes)
	localapi.HandleSlow(mux, api.RemoveNodes, h.RemoveNodes)
	localapi.Handle(mux, api.Dismiss, h.Dismiss)
	localapi.Handle(mux, api.RenameNode, h.RenameNode)
	localapi.Handle(mux, api.ListInvites, h.ListInvites)
	localapi.Handle(mux, api.CancelInvites, h.CancelInvites)
	localapi.Handle(mux, api.Retry, h.Retry)

	localapi.Handle(mux, api.ListChecks, h.ListChecks)
	localapi.Handle(mux, api.ShowCheck, h.ShowCheck)
	localapi.HandleStream(mux, api.RunCheck, h.RunCheck)
	localapi.Handle(mux, api.Mute, h.Mute)

	localapi.Handle(mux, api.ListHeld, h.ListHeld)
	localapi.Handle(mux, api.GetHeldValues, h.HeldValues)
	localapi.Handle(mux, api.Decide, h.Decide)
	localapi.Handle(mux, api.SetRequireApproval, h.SetRequireApproval)
	localapi.Handle(mux, api.ListRollouts, h.ListRollouts)
	localapi.Handle(mux, api.ResumeRollout, h.ResumeRollout)
	localapi.Handle(mux, api.AbortRollout, h.AbortRollout)

	localapi.Handle(mux, api.ListRotations, h.ListRotations)
	localapi.Handle(mux, api.RotateSecret, h.RotateSecret)
	localapi.HandleSlow(mux, api.TryRotation, h.TryRotation)
	localapi.HandleSlow(mux, api.AbandonRotation, h.AbandonRotation)
	localapi.HandleStream(mux, api.AwaitRotation, h.AwaitRotation)

	localapi.Handle(mux, api.Rotate, h.Rotate)
	localapi.Handle(mux, api.RotateNodes, h.RotateNodes)
	localapi.Handle(mux, api.Adopt, h.Adopt)
	localapi.HandleStream(mux, api.Backup, h.Backup)
	localapi.Handle(mux, api.Recall, h.Recall)
	localapi.Handle(mux, api.Confirm, h.Confirm)
	localapi.HandleSlow(mux, api.Pull, h.Pull)
	localapi.Handle(mux, api.Export, h.Export)
	localapi.Handle(mux, api.ExportMany, h.ExportMany)

	return mux
}
