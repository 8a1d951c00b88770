package spec

import (
	"cmp"
	"strconv"
	"time"
)

// Comm shapes the communicators of a built-in run.
type Comm struct {
	Count        int      `json:"count,omitempty" minimum:"1" maximum:"16" doc:"Copies of each communicator; operations take them in turn. Default: 1."`
	Hierarchical bool     `json:"hierarchical,omitempty" doc:"All-reduce within each group, then among the groups' first ranks."`
	GroupSize    int      `json:"group_size,omitempty" minimum:"1" doc:"Ranks in a group. Default: ranks_per_node."`
	Timeout      Duration `json:"timeout,omitempty" doc:"How long a rank waits for the others, at rendezvous and in a collective. Default: 5m."`
}

func (c *Comm) fillDefaults(ranksPerNode int) {
	c.Count = cmp.Or(c.Count, 1)
	c.Timeout = cmp.Or(c.Timeout, Duration(5*time.Minute))
	if c.Hierarchical {
		c.GroupSize = cmp.Or(c.GroupSize, ranksPerNode)
	}
}

func (c *Comm) validate(p *problems, ranks int) {
	switch {
	case c.Hierarchical && ranks == 1:
		p.add("comm.hierarchical", "needs more than one rank; raise nodes or ranks_per_node, or remove it")
	case c.Hierarchical && c.GroupSize == 1:
		p.add("comm.group_size", "is 1 (it defaults to ranks_per_node), which leaves nothing to group; use %s", groupSizes(ranks))
	case c.GroupSize != 0 && ranks%c.GroupSize != 0:
		p.add("comm.group_size", "%d does not divide %d ranks; use %s", c.GroupSize, ranks, groupSizes(ranks))
	}
}

// groupSizes lists, for a message, the smallest sizes that split ranks into equal groups.
func groupSizes(ranks int) string {
	return cmp.Or(divisorsBetween(ranks, 2, ranks-1), strconv.Itoa(ranks))
}
