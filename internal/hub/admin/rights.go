package admin

import (
	"postern/internal/api"
	"postern/internal/hub/access"
	"postern/internal/hub/admin/gate"
)

// ListAccess tells an administrator the rights of all, or of one user. Anyone else learns only their own.
func (ad *Admin) ListAccess(caller Caller, user string) ([]api.Right, error) {
	switch isAdmin := ad.ScopeOf(caller).All; {
	case isAdmin && user == "":
		return access.Rights(ad.Rights()), nil
	case isAdmin:
		return access.RightsOfUser(ad.Rights(), user), nil
	case user == "" || user == caller.Name:
		return access.RightsOf(ad.Rights(), caller), nil
	}
	return nil, ad.Refuse(caller, "access", gate.ErrForbidden)
}
