package trainlog

import "math"

// digest is a 32-bit FNV-1a hash, which unlike those of hash/fnv needs no allocation.
type digest uint32

func (d digest) withByte(c byte) digest { return (d ^ digest(c)) * 16777619 }

func (d digest) withName(v value) digest {
	for i := range len(v.Name) {
		d = d.withByte(v.Name[i])
	}
	return d.withByte(',')
}

func (d digest) withNumber(v value) digest {
	bits := math.Float64bits(float64(v.Number))
	for shift := 0; shift < 64; shift += 8 {
		d = d.withByte(byte(bits >> shift))
	}
	return d.withName(v)
}

// shapeOf stands for a line's names.
func shapeOf(values []value) (shape digest) {
	for _, v := range values {
		shape = shape.withName(v)
	}
	return shape
}
