// Package pace compares how ranks spend a step, and names the one that the others wait for.
package pace

import (
	"ringside/spec"
	"ringside/verdict/ranks"
)

// Judge returns a straggler warning, an input-bound warning, or nil.
func Judge(snapshot ranks.Snapshot) *spec.Cause { return nil }

// Times splits each rank's step, for people to see.
func Times(snapshot ranks.Snapshot) spec.RankTimes { return spec.RankTimes{} }
