// Package simd holds the inner loops of the CPU's kernels: in AVX-512 and AVX2
// assembly, which gen writes, and in portable Go.
package simd

//go:generate go run ./gen -out loops_amd64.s -stubs loops_amd64.go -pkg simd

// Set is the loops for one kind of processor. Each works on as many elements as
// its first slice has, and trusts the others to be as long. A result may be
// written over an operand, element for element.
//
// The AVX-512 and AVX2 sets give the same bits. So does the portable set in the loops
// of Updates, so that ranks on different processors keep equal weights.
type Set struct {
	Name string
	Products
	Updates
	Rows
	Columns
	Halves
}

// Products multiply matrices. The right factor is packed into panels, which are
// Width columns wide, and lie k+1 rows apart so as not to share cache sets.
type Products struct {
	Width int
	// Strips[r-1] multiplies r rows of a, each k long, by the given number of panels. It sets r rows of c, or adds to them.
	Strips []Strip
	// Pack copies k rows of b into the given number of panels.
	Pack func(packed, b []float32, stride, k, panels int)
	// Transpose sets dst to src's transpose. The rows and columns of src are multiples of Tile.
	Transpose func(dst []float32, dstStride int, src []float32, srcStride, rows, cols int)
}

// Tile is the side of the squares that Transpose works in.
const Tile = 8

// Strip is one of [Products.Strips].
type Strip func(c []float32, cStride int, a []float32, aStride int, packed []float32, k, panels int, accumulate bool)

// Updates round after every operation, and sum in [Lanes].
type Updates struct {
	// Add: dst = x + y.
	Add func(dst, x, y []float32)
	// Scale: dst = factor·x.
	Scale func(dst, x []float32, factor float32)
	// AddScaled: dst += factor·x.
	AddScaled func(dst, x []float32, factor float32)
	// Track: with g = scale·grads, m += (g - m)·rate1 and v += (g² - v)·rate2.
	Track func(m, v, grads []float32, scale, rate1, rate2 float32)
	// Direction: u = m·unbias1 / (√v·unbias2 + eps) + decay·p.
	Direction func(u, p, m, v []float32, unbias1, unbias2, eps, decay float32)
	// Adam is Track with pull·p added to g, and then p = shrink·p - m·size / (√v·unbias2 + eps).
	Adam func(p, m, v, grads []float32, scale, pull, rate1, rate2, shrink, size, unbias2, eps float32)
	// SumSquares: Σx², in float64.
	SumSquares func(x []float32) float64
}

// Lanes is how many running sums a loop keeps. Element i goes to lane i mod Lanes, and
// at the end the upper half of the lanes is added to the lower until one is left.
const Lanes = 16

// Rows work along one row of a matrix.
type Rows struct {
	// Drop multiplies x[i] by 0 where device.Dropout hashes first + i below threshold, and else by boost.
	// First includes the key's low half, and high is its other.
	Drop func(x []float32, first, high, threshold uint32, boost float32)
	// GELU and GELUTanh set y to f(x + bias). Their gradients multiply dy by f′(x + bias).
	GELU, GELUGrad, GELUTanh, GELUTanhGrad func(y, x, bias []float32)
	// Max is the greatest element. It may pass over a NaN.
	Max func(x []float32) float32
	// Exp replaces x with exp(scale·(x - top)), which is at most 1, and returns the sum.
	// In float32 that would lose a vocabulary's many small terms beside one large one.
	Exp func(x []float32, top, scale float32) float64
	// Sum: Σx.
	Sum func(x []float32) float32
	// Dot: Σx·y.
	Dot func(x, y []float32) float32
	// SoftmaxGrad: dy = scale·y·(dy - along).
	SoftmaxGrad func(dy, y []float32, scale, along float32)
	// Centre sets y to x - mean, and returns Σy².
	Centre func(y, x []float32, mean float32) float32
	// Affine: y = y·scale·gain + bias.
	Affine func(y, gain, bias []float32, scale float32)
	// NormSums, with unit = (x - mean)·scale, adds dy·unit to gains and dy to biases.
	// It returns Σdy·gain and Σdy·gain·unit.
	NormSums func(gains, biases, dy, x, gain []float32, mean, scale float32) (sum, along float32)
	// NormGrad: dx = scale·(dy·gain - sum - unit·along).
	NormGrad func(dx, dy, x, gain []float32, mean, scale, sum, along float32)
	// Checksum: Σ uint64(x[i])·uint64(2i+1), with 2i+1 taken in 32 bits.
	Checksum func(x []uint32) uint64
}

// Columns take one row of a matrix, beside a value for each column.
type Columns struct {
	// Moments adds x to sums, and x² to squares. Both have room up to a multiple of [Lanes].
	Moments func(x []float32, sums, squares []float64)
	// Standardise: y = max(floor, (x - mean)·factor + bias + residual).
	Standardise func(y, x, mean, factor, bias, residual []float32, floor float32)
	// Gate zeroes dy where y is zero.
	Gate func(dy, y []float32)
	// Covary adds dy to sums, and dy·(x - mean) to alongs.
	Covary func(sums, alongs, dy, x, mean []float32)
	// StandardiseGrad: dx = factor·(dy - sum - (x - mean)·along).
	StandardiseGrad func(dx, dy, x, mean, factor, sum, along []float32)
	// Greater sets top to x, and picks to pick, where x is greater or is a NaN.
	Greater func(top, picks, x []float32, pick float32)
}

// Halves convert 16-bit floats, as device.DType does. The count must be a multiple of [Lanes].
type Halves struct {
	WidenFloat16, WidenBFloat16   func(wide []float32, bits []uint16)
	NarrowFloat16, NarrowBFloat16 func(wide []float32, bits []uint16)
}

// Supported lists the sets that this processor can run, the fastest first.
func Supported() []*Set { return append(vectorSets(), &portable) }
