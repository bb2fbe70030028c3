package seal

import "postern/internal/wire"

// UploadUse binds a file to its upload, and to its sender: otherwise a node
// that got hold of another's envelope could store it where it may read.
func UploadUse(sender wire.NodeID, upload *wire.Upload, target string) Use {
	return Use{ForUpload, string(sender) + "/" + upload.ID, target, 0, upload.Expiry}
}
