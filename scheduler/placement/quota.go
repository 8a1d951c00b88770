package placement

import (
	"fmt"

	"ringside/spec"
)

// stated is what a run counts against quotas of cores and memory.
func stated(s *spec.Spec) spec.Resources { return s.Stated(s.QuotaSlots()) }

// use counts a request as running.
func (c *cluster) use(r *Request) {
	c.used[r.User] += r.Spec.QuotaSlots()
	c.charge(r.User, stated(r.Spec))
}

// want counts a request as waiting, so that the user's later runs leave it its part of the quota.
func (c *cluster) want(r *Request) {
	c.wanted[r.User] += r.Spec.QuotaSlots()
	c.charge(r.User, stated(r.Spec))
}

func (c *cluster) charge(user string, r spec.Resources) {
	if !r.IsZero() {
		c.charged[user] = c.charged[user].Plus(r)
	}
}

// excess is a request's need, and the quota that it would break, in words.
type excess struct {
	need, quota string
	always      bool // even if the user had no other run
}

// excessOf finds a quota that a request would break. One that it always would comes first.
func (c *cluster) excessOf(r *Request) (found *excess) {
	note := func(e excess) {
		if found == nil || e.always && !found.always {
			found = &e
		}
	}
	slots := r.Spec.QuotaSlots()
	if quota, limited := c.Quotas[r.User]; limited && c.used[r.User]+c.wanted[r.User]+slots > quota {
		note(excess{spec.Count(slots, "slot"), fmt.Sprint(quota), slots > quota})
	}
	need := r.Spec.Stated(slots)
	if need.IsZero() {
		return found
	}
	total := c.charged[r.User].Plus(need)
	if quota, limited := c.CPUQuotas[r.User]; limited && need.CPUs > 0 && total.CPUs > quota {
		note(excess{spec.Count(need.CPUs, "core"), spec.Count(quota, "core"), need.CPUs > quota})
	}
	if quota, limited := c.MemoryQuotas[r.User]; limited && need.Memory > 0 && total.Memory > quota {
		note(excess{need.Memory.String() + " of memory", quota.String(), need.Memory > quota})
	}
	return found
}

// overQuota is the reason why a user's quota holds a request back, if it does.
func (c *cluster) overQuota(r *Request) string {
	e := c.excessOf(r)
	switch {
	case e == nil:
		return ""
	case e.always:
		return fmt.Sprintf("needs %s, and %s's quota is %s; it can never start unless an admin raises that", e.need, r.User, e.quota)
	}
	c.want(r)
	return fmt.Sprintf("waiting for %s of %s's quota of %s, which running and earlier runs take up", e.need, r.User, e.quota)
}
