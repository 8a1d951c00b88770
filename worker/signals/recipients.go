package signals

import "slices"

// launchers are the programs that start ranks or connect them. They die of a signal, or send it to ranks that have no handler.
var launchers = []string{
	"torchrun", "torch.distributed.run", "torch.distributed.launch", "accelerate", "deepspeed", "deepspeed.launcher.launch", "paddle.distributed.launch",
	"mpirun", "mpiexec", "orterun", "orted", "prterun", "prted", "mpiexec.hydra", "hydra_pmi_proxy", "pdsh", "ssh",
}

// loaderName is the name that PyTorch gives a data loader's worker.
const loaderName = "pt_data_worker"

// recipients picks the members that handle the signal, other than launchers, wrappers and the ranks' helpers.
func recipients(members []*member, hasLauncher bool) []*member {
	// A command that starts its ranks and numbers none of them does it as torch.multiprocessing.spawn does.
	spawnsRanks := hasLauncher && !slices.ContainsFunc(members, func(m *member) bool { return m.hasLocalRank })
	var chosen []*member
	for _, m := range members {
		if m.handles && !m.isLauncher() && !m.isHelper(spawnsRanks) {
			chosen = append(chosen, m)
		}
	}
	return chosen
}

// isLauncher reports whether the member only runs another program. A shell with a trap does more than that.
func (m *member) isLauncher() bool {
	if m.isShell() {
		return false
	}
	return slices.Contains(launchers, m.program()) || slices.ContainsFunc(m.children, m.launches)
}

// launches reports whether a child is another program that the member gave a rank, or whose command ends the member's own.
// Lightning's first rank is no launcher, since the ranks that it starts run the same script.
func (m *member) launches(child *member) bool {
	if child.isCopy() || child.program() == "" || child.program() == m.program() {
		return false
	}
	if child.hasLocalRank && child.rank != m.rank {
		return true
	}
	own := m.command()
	wrapped := child.command()
	return len(wrapped) < len(own) && slices.Equal(own[len(own)-len(wrapped):], wrapped)
}

// isCopy reports whether the member runs its parent's code.
func (m *member) isCopy() bool { return m.forked || m.isSpawned() }

// isHelper reports whether the member has its handler only because it is a copy of a process with one, as a data loader's worker does.
func (m *member) isHelper(spawnsRanks bool) bool {
	if m.name == loaderName {
		return true
	}
	if spawnsRanks && m.isSpawned() && !m.forked && m.parent != nil && !m.parent.isCopy() {
		return false
	}
	for copied := m; copied.isCopy() && copied.parent != nil; copied = copied.parent {
		if copied.parent.handles {
			return true
		}
	}
	// A shell's child has the shell's handlers for a moment, even those that are no trap.
	return m.forked && m.isShell() && m.parent != nil && m.parent.catches
}
