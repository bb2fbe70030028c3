package sim

import (
	"slices"
	"time"

	"postern/internal/api"
	"postern/internal/localapi"
)

// saved is a backup, and what was so when it was made.
type saved struct {
	backup []byte
	model
	records
	trails map[*file][]Content
	// enrolled is the nodes that have enrolled again since.
	enrolled map[*Node]bool
}

// tend is a step that changes no secret by hand. More of them mend the fleet than harm it, so that most of it is up.
func (w *walk) tend() {
	n := pick(w, w.Nodes)
	switch roll := w.random.IntN(100); {
	case roll < 15 && slices.ContainsFunc(w.reviews, func(r review) bool { return r.State == api.Approved }):
		w.rotate()
	case roll < 30 && !w.allOnline():
		w.bringBack()
	case roll < 40 && len(w.ungranted) > 0:
		w.regrant()
	case roll < 55:
		value := w.newValue(followed)
		w.note("the followed file gets %s", value)
		w.source.Write("cert", value)
	case roll < 60:
		w.ungrant(n)
	case roll < 67:
		w.mark(n, !w.marked[n.Name] && len(w.marked) < 2)
	case roll < 71:
		w.note("retry %s: %v", n.Name, Err(w.Hub.Retry(Root, []string{n.Name})))
	case roll < 73:
		w.rotate()
	case roll < 79 && w.saved != nil:
		w.restore()
	case roll < 83:
		w.backUp()
	default:
		w.fault()
	}
}

// fault needs no rest before it.
func (w *walk) fault() {
	w.disturb()
	n := pick(w, w.Nodes)
	if w.isOnline(n) {
		defer func() {
			if !w.isOnline(n) {
				w.wentDown[n.Name] = time.Now()
			}
		}()
	}
	switch roll := w.random.IntN(100); {
	case roll < 25:
		w.note("%s is cut off", n.Name)
		w.cut[n] = true
		n.Disconnect()
	case roll < 40:
		w.note("%s stops", n.Name)
		n.Stop()
	case roll < 51:
		w.note("%s restarts", n.Name)
		n.Start()
	case roll < 57:
		w.renameAndBack(n)
	case roll < 62:
		w.removeAndEnrol(n)
	case roll < 70:
		w.enrol(n)
	case roll < 86 && w.replicated:
		lastArrives := w.chance(50)
		w.note("the hub is lost, and a standby takes over; its last commit arrives: %t", lastArrives)
		w.FailOver(lastArrives)
	case roll < 88:
		w.note("the hub restarts")
		w.StopHub()
		w.Pass(time.Duration(w.random.IntN(5000)) * time.Millisecond)
		w.StartHub()
	default:
		w.note("the hub is locked for a while")
		w.Must(Err(w.Hub.Lock(Root, localapi.None{})))
		w.Pass(time.Duration(w.random.IntN(5000)) * time.Millisecond)
		w.Unlock()
	}
}

// disturb relaxes the checks that hold only while the fleet stays as it is.
func (w *walk) disturb() {
	w.faulted = true
	for _, s := range w.spreads {
		s.disturbed = true
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, wait := range w.waits {
		wait.disturbed = true
	}
}

func (w *walk) allOnline() bool {
	return !slices.ContainsFunc(w.Nodes, func(n *Node) bool { return !w.isOnline(n) })
}

func (w *walk) bringBack() {
	n := pick(w, slices.DeleteFunc(slices.Clone(w.Nodes), w.isOnline))
	w.note("%s comes back", n.Name)
	w.cut[n] = false
	n.Reconnect()
	if !n.Running() {
		n.Start()
	}
}

func (w *walk) enrol(n *Node) {
	w.note("%s enrols again", n.Name)
	n.Stop()
	n.Reconnect()
	n.Invite.RequireApproval, w.cut[n] = w.marked[n.Name], false
	delete(w.ungranted, n.Name)
	for _, f := range w.files {
		if f.node == n {
			f.unsure = true
			delete(w.approved, f)
		}
	}
	if w.saved != nil {
		w.saved.enrolled[n] = true
	}
	if w.grants[n.Name].how == byName {
		w.ConfigureHub(w.hubConfig(w.ungranted))
	}
	n.Enrol()
}

func (w *walk) mark(n *Node, on bool) {
	_, err := w.Hub.SetRequireApproval(Root, api.ApprovalSetting{Node: n.Name, Require: on})
	w.note("%s needs approval: %t: %v", n.Name, on, err)
	isDenied := func(s api.HeldSecret) bool { return s.DeniedBy != "" }
	denied := slices.DeleteFunc(slices.Clone(w.reviews), func(r review) bool {
		return r.file.node != n || !slices.ContainsFunc(slices.Concat(r.Secrets, r.Removed), isDenied)
	})
	if err != nil {
		w.require(!on && len(denied) > 0, "there was no reason to refuse")
		return
	}
	for _, r := range denied {
		released := !on && w.marked[n.Name] && r.State != api.Approved && !*r.file.RequireApproval && !r.file.mayBeAhead
		w.require(!released, "a denied version is released to %s, and nobody has named it", r.file)
	}
	if w.marked[n.Name] = on; !on {
		delete(w.marked, n.Name)
	}
}

func (w *walk) rotate() {
	_, err := w.Hub.Rotate(Root, api.RotateRequest{Key: api.ApprovalKey})
	w.note("rotate approval-key: %v", err)
	if err == nil {
		w.disturb()
		clear(w.approved)
		w.saved = nil // it would lock the nodes out
	}
}

func (w *walk) backUp() {
	w.note("backup")
	w.saved = &saved{w.Backup(), w.model.clone(), w.records.clone(), map[*file][]Content{}, map[*Node]bool{}}
	for _, f := range w.files {
		w.saved.trails[f] = f.trail
	}
}

func (w *walk) restore() {
	w.note("restore")
	w.disturb()
	w.writeHubConfig(w.hubConfig(w.saved.ungranted)) // which is in the backup too
	w.Restore(w.saved.backup)
	for value := range w.madeAt {
		if w.saved.madeAt[value] == 0 {
			w.lost[value] = true
		}
	}
	w.model, w.records = w.saved.model.clone(), w.saved.records.clone()
	clear(w.approved)
	clear(w.spreads)
	w.waits, w.stale, w.restored = nil, nil, true
	for _, f := range w.files {
		// Until its node reports, the hub knows only the report in the backup.
		f.unsure, f.mayBeAhead, f.trail = true, true, slices.Concat(f.trail, w.saved.trails[f])
	}
	w.remember()
	for _, n := range w.Nodes {
		if w.saved.enrolled[n] || w.chance(15) {
			w.enrol(n)
		}
	}
}
