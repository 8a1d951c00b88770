package collectivetest

import "sync"

// Each runs work for every one of n ranks at once, and returns their errors in rank order.
func Each(n int, work func(rank int) error) []error {
	errs := make([]error, n)
	var ranks sync.WaitGroup
	for rank := range n {
		ranks.Go(func() { errs[rank] = work(rank) })
	}
	ranks.Wait()
	return errs
}
