package cpu

import "golang.org/x/sys/unix"

// preferHugePages avoids a TLB miss on each row when a product walks down columns.
// It is only advice, and the memory works without it.
func preferHugePages(mapping []byte) { _ = unix.Madvise(mapping, unix.MADV_HUGEPAGE) }
