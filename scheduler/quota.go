package scheduler

import (
	"ringside/scheduler/placement"
	"ringside/spec"
	"ringside/store"
)

func setQuotas(c *placement.Cluster, quotas map[string]store.Quota) {
	c.Quotas = map[string]int{}
	c.CPUQuotas = map[string]int{}
	c.MemoryQuotas = map[string]spec.Memory{}
	for user, quota := range quotas {
		if quota.Slots != nil {
			c.Quotas[user] = *quota.Slots
		}
		if quota.CPUs != nil {
			c.CPUQuotas[user] = *quota.CPUs
		}
		if quota.Memory != nil {
			c.MemoryQuotas[user] = *quota.Memory
		}
	}
}

// recheckQuota makes sure that starting a run keeps its user within each limit.
func recheckQuota(r store.Reader, run *store.Run) error {
	quotas, err := r.Quotas()
	if err != nil {
		return err
	}
	quota, limited := quotas[run.UserName]
	if !limited {
		return nil
	}
	uses, err := r.QuotaUses()
	if err != nil {
		return err
	}
	used := uses[run.UserName]
	slots := run.Spec.QuotaSlots()
	need := run.Spec.Stated(slots)
	if exceeds(quota.Slots, used.Slots, slots) || exceeds(quota.CPUs, used.CPUs, need.CPUs) || exceeds(quota.Memory, used.Memory, need.Memory) {
		return errStale
	}
	return nil
}

func exceeds[T int | spec.Memory](limit *T, used, need T) bool {
	return limit != nil && need > 0 && used+need > *limit
}
