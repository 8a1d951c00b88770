package attempt

import "path/filepath"

// What the worker keeps in an allocation's folder, beside the supervisor's files and the spool.
const (
	workFolder      = "work"
	artifactsFolder = "artifacts"
	inputsFolder    = "inputs"
	binFolder       = "bin"
	probeFolder     = "probe"  // for the probes' reports
	probeLink       = "python" // to the probe's installation
	relaySocket     = "keys.sock"
	planFile        = "keep.gob"
	// savedFile exists once the ranks' files are uploaded or held. It contains the reason why any are held.
	savedFile = "saved"
)

// path joins names to the allocation's folder.
func (a *Allocation) path(names ...string) string {
	return filepath.Join(a.dir, filepath.Join(names...))
}
