package placement

// amounts is a quantity of each of a node's resources. At 32 bytes it stays in registers, which a large plan's speed depends on.
type amounts struct {
	slots  int
	cores  pool[int32]
	memory pool[int64]
}

// pool is an amount of cores or memory. spare counts again the part of it that is not kept for GPUs.
type pool[T int32 | int64] struct{ all, spare T }

func (a amounts) plus(b amounts) amounts {
	return amounts{a.slots + b.slots, a.cores.plus(b.cores), a.memory.plus(b.memory)}
}

func (p pool[T]) plus(q pool[T]) pool[T] { return pool[T]{p.all + q.all, p.spare + q.spare} }

func (a amounts) minus(b amounts) amounts {
	return amounts{a.slots - b.slots, a.cores.minus(b.cores), a.memory.minus(b.memory)}
}

func (p pool[T]) minus(q pool[T]) pool[T] { return pool[T]{p.all - q.all, p.spare - q.spare} }

// covers reports whether a has all that needs asks for.
func (a amounts) covers(needs amounts) bool {
	return suffices(a.slots, needs.slots) && a.cores.covers(needs.cores) && a.memory.covers(needs.memory)
}

func (p pool[T]) covers(needs pool[T]) bool {
	return suffices(p.all, needs.all) && suffices(p.spare, needs.spare)
}

func suffices[T int | int32 | int64](has, need T) bool { return need <= 0 || need <= has }

// isNothing reports whether no amount is above 0.
func (a amounts) isNothing() bool {
	return a.slots <= 0 && a.cores.all <= 0 && a.cores.spare <= 0 && a.memory.all <= 0 && a.memory.spare <= 0
}

// where leaves out the resources that needs has none of.
func (a amounts) where(needs amounts) amounts {
	return amounts{ifNeeded(a.slots, needs.slots), a.cores.where(needs.cores), a.memory.where(needs.memory)}
}

func (p pool[T]) where(needs pool[T]) pool[T] {
	return pool[T]{ifNeeded(p.all, needs.all), ifNeeded(p.spare, needs.spare)}
}

func ifNeeded[T int | int32 | int64](amount, need T) T {
	if need == 0 {
		return 0
	}
	return amount
}

// between raises each amount to that of least, and then lowers it to that of most, but not below 0.
func (a amounts) between(least, most amounts) amounts {
	return amounts{clamp(a.slots, least.slots, most.slots), a.cores.between(least.cores, most.cores), a.memory.between(least.memory, most.memory)}
}

func (p pool[T]) between(least, most pool[T]) pool[T] {
	return pool[T]{clamp(p.all, least.all, most.all), clamp(p.spare, least.spare, most.spare)}
}

func clamp[T int | int32 | int64](amount, least, most T) T {
	return max(min(max(amount, least), most), 0)
}
