package admin

import (
	"context"
	"slices"

	"postern/internal/api"
	"postern/internal/hub/access"
	"postern/internal/hub/admin/gate"
	"postern/internal/hub/audit"
	"postern/internal/hub/config"
	"postern/internal/hub/rotation"
)

// seesRotations is the verbs with which a caller is told how a secret's rotation stands.
var seesRotations = []config.Verb{config.See, config.Set, config.Operate}

// ListRotations reports how each stands.
func (ad *Admin) ListRotations(caller Caller, _ none) ([]api.Rotation, error) {
	sees, err := ad.Authorise(caller, "rotations", seesRotations...)
	return ad.Rotations.List(sees), err
}

// rotationsToWatch leaves out those that only wait for their time.
func (ad *Admin) rotationsToWatch(sees access.Scope) []api.Rotation {
	return slices.DeleteFunc(ad.Rotations.List(sees), func(r api.Rotation) bool { return !r.NeedsWatching() })
}

// onRotation runs a command for a caller who may set what a rotation changes. One that skips a safeguard needs operate too.
func (ad *Admin) onRotation(caller Caller, action, name string, forces bool, command func(audit.Act, rotation.Chosen, access.Scope) error) error {
	sees, err := ad.Authorise(caller, action, seesRotations...)
	if err != nil {
		return err
	}
	chosen, err := ad.Rotations.Choose(name, sees)
	if err != nil {
		return ad.Refuse(caller, action, err)
	}
	const what = "what the rotation changes"
	return ad.PerformOn(caller, action, chosen.Secrets, what, func(a audit.Act) error {
		if forces && !ad.ScopeOf(caller, config.Operate).HasAll(chosen.Secrets) {
			return gate.NeedsVerb(caller, config.Operate, what)
		}
		return command(a, chosen, sees)
	})
}

// RotateSecret asks for one turn of a rotation.
func (ad *Admin) RotateSecret(caller Caller, request api.RotationRequest) (asked api.RotationAsked, err error) {
	err = ad.onRotation(caller, "rotate-secret", request.Name, request.Now, func(a audit.Act, chosen rotation.Chosen, sees access.Scope) error {
		asked.Turn, err = ad.Rotations.Ask(a, chosen, request.Now)
		asked.Rotation = ad.Rotations.Show(chosen, sees)
		return err
	})
	return asked, err
}

// TryRotation says what a turn would do.
func (ad *Admin) TryRotation(ctx context.Context, caller Caller, request api.RotationRequest) (forecast api.RotationForecast, err error) {
	err = ad.onRotation(caller, "rotate-secret", request.Name, request.Now, func(a audit.Act, chosen rotation.Chosen, sees access.Scope) error {
		forecast, err = ad.Rotations.Try(ctx, a, chosen, request.Now, sees)
		return err
	})
	return forecast, err
}

// AbandonRotation drops a turn, and leaves the server as it is.
func (ad *Admin) AbandonRotation(ctx context.Context, caller Caller, name string) (view api.Rotation, err error) {
	err = ad.onRotation(caller, "abandon", name, true, func(a audit.Act, chosen rotation.Chosen, sees access.Scope) error {
		err := ad.Rotations.Abandon(ctx, a, chosen)
		view = ad.Rotations.Show(chosen, sees)
		return err
	})
	return view, err
}

// AwaitRotation follows a turn until every target has its password.
func (ad *Admin) AwaitRotation(ctx context.Context, caller Caller, wait api.RotationWait, emit func(api.Rotation) error) error {
	sees, err := ad.Authorise(caller, "wait", seesRotations...)
	if err != nil {
		return err
	}
	chosen, err := ad.Rotations.Choose(wait.Name, sees)
	if err != nil {
		return err
	}
	return ad.Rotations.Await(ctx, chosen, wait, sees, emit)
}
