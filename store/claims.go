package store

import (
	"gorm.io/gorm"

	"ringside/spec"
)

// holdsResources selects the allocations that hold cores or memory. It is the condition of the index shares_with_resources.
const holdsResources = "state <> 'done' AND (cpus > 0 OR memory > 0)"

// Claim is the cores and memory that an attempt holds on a node, until its worker reports the processes gone.
type Claim struct {
	AttemptID string
	RunID     int64
	// Slotless says that the attempt holds no slot there.
	Slotless bool
	spec.Resources
}

// claimsByNode takes a query whose condition selects nodes by the column node.
func claimsByNode(query *gorm.DB) (map[string][]Claim, error) {
	claims := map[string][]Claim{}
	var node string
	var claim Claim
	query = query.Table("shares").Select("node, attempt_id, (SELECT run_id FROM attempts WHERE id = attempt_id), slotless_ranks > 0, cpus, memory").Where(holdsResources)
	err := each(query, []any{&node, &claim.AttemptID, &claim.RunID, &claim.Slotless, &claim.CPUs, (*int64)(&claim.Memory)}, func() error {
		claims[node] = append(claims[node], claim)
		return nil
	})
	return claims, err
}

// Taken is the cores and memory that attempts hold on the node.
func (n *Node) Taken() (taken spec.Resources) {
	for _, claim := range n.Claims {
		taken = taken.Plus(claim.Resources)
	}
	return taken
}

// InUse reports whether any attempt holds a part of the node.
func (n *Node) InUse() bool { return len(n.Held) > 0 || len(n.Claims) > 0 }
