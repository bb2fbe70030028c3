//go:build bench

package bench

import (
	"fmt"

	"postern/internal/node/config"
	"postern/internal/test/rotationtest"
	"postern/internal/test/testserver"
)

// timeRotation has a node of its own change a password that no target takes.
func (s *scene) timeRotation() {
	db := testserver.Rotatables["valkey"](s.t)
	s.hub.Set("cache/PASSWORD", testserver.FirstPassword).OK()
	s.hub.Set("cache/ADMIN", testserver.AdminPassword).OK()
	node := s.hub.AddNode("cache1", config.Dial, rotationtest.Rotator)
	s.hub.Reconfigure(s.rules + fmt.Sprintf("[[check]]\nname = \"cache\"\nkind = \"redis\"\naddress = %q\nuser = %q\n"+
		"secret = \"cache/PASSWORD\"\nevery = \"24h\"\nfrom = [\"cache1\"]\n"+
		"[[rotation]]\ncheck = \"cache\"\nadmin_user = %q\nadmin_secret = \"cache/ADMIN\"\nkeep_old = \"0s\"\n", db.Address, db.Users[0], testserver.AdminUser))
	s.run("postern rotate cache --dry-run", command{want: "nothing blocks the rotation"})
	s.run("postern rotate cache --wait", command{want: "refuses the old one"})
	s.run("postern rotations", command{want: "cache/PASSWORD"})
	s.hub.Reconfigure(s.rules)
	node.Stop()
	s.hub.Run("node", "revoke", "cache1").OK()
	s.hub.Run("node", "rm", "cache1").OK()
}
