package bench

import (
	"math"

	"ringside/rank/collective"
	"ringside/rank/device"
)

// pattern defines the data of one checked operation. An element is a function of
// a hash, and a reduction's result takes no loop over the ranks, so that checking
// costs the same at any scale. Elements are given as their bits.
type pattern struct {
	dtype device.DType
	op    collective.Op
	ranks int
}

// hash is SplitMix64's step, over seed and i.
func hash(seed uint64, i int) uint64 {
	x := seed + (uint64(i)+1)*0x9E3779B97F4A7C15
	x = (x ^ x>>30) * 0xBF58476D1CE4E5B9
	x = (x ^ x>>27) * 0x94D049BB133111EB
	return x ^ x>>31
}

// limits holds, for each type, a bound up to which it represents every integer exactly.
var limits = [...]int64{
	device.Int8: math.MaxInt8, device.Uint8: math.MaxUint8, device.Int32: math.MaxInt32, device.Uint32: math.MaxUint32,
	device.Int64: math.MaxInt64, device.Uint64: math.MaxInt64,
	device.Float16: 1 << 11, device.BFloat16: 1 << 8, device.Float32: 1 << 24, device.Float64: 1 << 53,
}

// terms describes the inputs to one element of a reduction. Rank first contributes
// lead, the next few ranks (wrapping around) contribute minor, and the rest other.
// All are integers, and no partial result exceeds the type's limit. So the result
// is exact in any order, and every rank affects some of the elements.
type terms struct {
	first, few         int
	lead, minor, other int64
}

func (p pattern) terms(h uint64) terms {
	limit, g := limits[p.dtype], hash(h, 0)
	below := func(bound int64) int64 { return int64(g>>1) % bound }
	sign := int64(1)
	if g&1 == 1 && p.dtype != device.Uint8 && p.dtype != device.Uint32 && p.dtype != device.Uint64 {
		sign = -1
	}
	t := terms{first: int(h >> 32 * uint64(p.ranks) >> 32)}
	switch {
	case p.op == collective.Prod:
		t.few = 2
		t.lead = 1 + below(limit/4)
		t.minor = 2
		t.other = sign
	case p.op == collective.Max:
		t.lead = sign * (8 + below(limit-16))
		t.other = t.lead - 1 - int64(h%7)
	case p.op == collective.Min:
		t.lead = sign * (8 + below(limit-16))
		t.other = t.lead + 1 + int64(h%7)
	case p.op == collective.Avg && collective.IsFloat(p.dtype):
		// Use two terms of similar size, so that there are few roundings and neither term is lost in them.
		t.few = 1
		t.lead = sign * (limit/4 + below(limit/4))
		t.minor = sign * limit / 4
	default:
		if p.op == collective.Avg {
			sign = 1 // libraries differ on which way a negative quotient is rounded
		}
		t.few = int(min(limit/8, int64(p.ranks)))
		t.lead = sign * (1 + below(limit/2))
		t.minor = sign * (1 + int64(h%3))
	}
	t.few = min(t.few, p.ranks-1)
	return t
}

// input is what rank gives to the element with hash h.
func (p pattern) input(h uint64, rank int) uint64 {
	t := p.terms(h)
	switch place := (rank + p.ranks - t.first) % p.ranks; {
	case place == 0:
		return p.whole(t.lead)
	case place <= t.few:
		return p.whole(t.minor)
	default:
		return p.whole(t.other)
	}
}

// result is the reduction of every rank's input to the element with hash h.
func (p pattern) result(h uint64) uint64 {
	t := p.terms(h)
	sum := t.lead + int64(t.few)*t.minor
	switch {
	case p.op == collective.Sum:
		return p.whole(sum)
	case p.op == collective.Avg && collective.IsFloat(p.dtype):
		return p.float(float64(sum) / float64(p.ranks))
	case p.op == collective.Avg:
		return p.whole(sum / int64(p.ranks))
	case p.op == collective.Prod && (p.ranks-1-t.few)%2 == 1:
		return p.whole(t.other * t.lead << t.few)
	case p.op == collective.Prod:
		return p.whole(t.lead << t.few)
	default:
		return p.whole(t.lead)
	}
}

// tolerance is how many units in the last place a result may be off. It is zero except
// for a mean of floats when 1/ranks is not exact. NCCL rounds that factor, each product
// with it and their sum. The hierarchy adds another factor and product, and the
// expected value is rounded too.
func (p pattern) tolerance() uint64 {
	if p.op != collective.Avg || !collective.IsFloat(p.dtype) || p.ranks&(p.ranks-1) == 0 {
		return 0
	}
	const roundings = 6
	if p.dtype == device.Float16 {
		return roundings + uint64(p.ranks>>14) // below 2⁻¹⁴ the factor is subnormal, and coarser
	}
	return roundings
}

func (p pattern) whole(v int64) uint64 {
	if collective.IsFloat(p.dtype) {
		return p.float(float64(v))
	}
	return uint64(v)
}

func (p pattern) float(v float64) uint64 {
	switch p.dtype {
	case device.Float16, device.BFloat16:
		return uint64(p.dtype.Narrow(float32(v)))
	case device.Float32:
		return uint64(math.Float32bits(float32(v)))
	default:
		return math.Float64bits(v)
	}
}
