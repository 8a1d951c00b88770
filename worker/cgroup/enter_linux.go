package cgroup

import "syscall"

// Enter has a child start in the cgroup, so that nothing it forks is ever outside. That needs Linux 5.7.
func (g *Group) Enter(child *syscall.SysProcAttr) {
	child.UseCgroupFD = true
	child.CgroupFD = int(g.dir.Fd())
}
