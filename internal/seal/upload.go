package seal

import "postern/internal/wire"

// UploadUse binds a file to its upload and to its sender. Otherwise a node that got another node's envelope could
// upload it under a name that it may read.
func UploadUse(sender wire.NodeID, upload *wire.Upload, target string) Use {
	return Use{ForUpload, string(sender) + "/" + upload.ID, target, 0, upload.Expiry}
}
