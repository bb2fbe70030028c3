package rotate

import (
	"os"
	"path/filepath"

	"postern/internal/test/testserver"
	"postern/internal/wire"
)

func redisParticulars(first turn) {
	server := first.db.Redis
	u := first.between("app on nopass", "app on nopass")
	u.refuses(wire.Add, "no user")

	// The config file then has requirepass, which must not bring the old password back.
	server.SetPassword(u, testserver.FirstPassword)
	u = first.between("", "")
	u.rotate()
	u.db.Restart(u)
	u.works(u.new)
	u.isRefused(u.old)
}

func valkeyParticulars(first turn) {
	other := testserver.Rotatables["valkey"](first.T)
	first.db.Redis.Do(first, "ACL", "SETUSER", "app", "resetpass", ">"+testserver.FirstPassword)
	u := first.between("app", "app")
	u.step.Addresses = []string{u.db.Addr, other.Addr}
	u.rotate()
	there := u
	there.db = other
	other.Restart(u)
	there.works(u.new)
	there.isRefused(u.old)

	// A folder in the place of its ACL file keeps the second server from saving.
	file := filepath.Join(other.Dir, "users.acl")
	if os.Remove(file) != nil || os.Mkdir(file, 0o700) != nil {
		u.Fatal("cannot replace the ACL file")
	}
	u = u.next()
	u.refuses(wire.Add, other.Addr+": the server would forget the password at a restart")
	u.isRefused(u.new)
	there.isRefused(u.new)
	u.do(wire.Discard)
}
