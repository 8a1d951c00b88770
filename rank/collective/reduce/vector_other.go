//go:build !amd64

package reduce

// tables lists the kernels that this processor can run, slowest first.
func tables(plain table) []table { return []table{plain} }
