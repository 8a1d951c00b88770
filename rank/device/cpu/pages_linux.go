package cpu

import "golang.org/x/sys/unix"

// preferHugePages spares a product's walks down columns a miss in the address cache at each row.
// It is only advice, and the memory works as well if it is refused.
func preferHugePages(mapping []byte) { _ = unix.Madvise(mapping, unix.MADV_HUGEPAGE) }
