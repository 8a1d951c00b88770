package device

import "unsafe"

// Activation is a function of one element.
type Activation uint8

// The activations.
const (
	GELU     Activation = iota // x·(1 + erf(x/√2))/2
	GELUTanh                   // x·(1 + tanh(√(2/π)·(x + 0.044715·x³)))/2
	ReLU
	Tanh
)

// Dropout zeroes a fraction of the elements, and divides the others by 1 - Rate.
// The choice depends only on the key, on any device, so a backward pass needs no
// stored mask. The zero value keeps everything.
type Dropout struct {
	Rate float32 // below 1
	Key  uint64
}

// Threshold is the least hash that is kept.
func (d Dropout) Threshold() uint32 { return uint32(float64(d.Rate) * (1 << 32)) }

// Hash decides whether to keep element i of the matrix, in row-major order.
func (d Dropout) Hash(i int) uint32 {
	x := uint32(i) + uint32(d.Key)
	x = (x ^ x>>16) * 0x7feb352d
	x ^= uint32(d.Key >> 32)
	x = (x ^ x>>15) * 0x846ca68b
	return x ^ x>>16
}

// Norm turns x into Gain·(x - mean)/√(variance + Eps) + Bias, with a gain and a
// bias for each column. The variance is the biased one.
type Norm struct {
	Gain, Bias Tensor
	// Stats keeps, as float32, every mean and then every 1/√(variance + Eps), for the backward pass.
	Stats Buffer
	Eps   float32
}

// BatchNorm is a Norm over columns.
type BatchNorm struct {
	Norm
	// Running holds, as float32, every mean and then every variance. Unless Momentum
	// is 0, each moves that fraction of the way to the batch's value. This uses the
	// batch's unbiased variance, or 0 for a single row.
	Running  Buffer
	Momentum float32
	// Frozen normalises by Running and leaves it alone, as in evaluation.
	Frozen bool
	ReLU   bool
}

// Sequences describes a packed matrix, which has a row for each token and none for padding.
type Sequences struct {
	Count, Heads int
	Length       int    // at least that of the longest
	Starts       Buffer // int32: each sequence's first row, and then the number of rows
	Keys         Buffer // int32: how many of each one's first tokens are attended to, at least 1
}

// Window slides over images. At place (i, j) its first element lies on row
// i·Stride - PadH and column j·Stride - PadW.
type Window struct {
	Images, Height, Width, Channels int
	KernelH, KernelW, Stride        int
	PadH, PadW                      int
	OutH, OutW                      int
}

// Inputs is the number of elements in the images.
func (w Window) Inputs() int { return w.Images * w.Height * w.Width * w.Channels }

// Places is the number of the window's places in all images.
func (w Window) Places() int { return w.Images * w.OutH * w.OutW }

// Patch is the number of elements under the window.
func (w Window) Patch() int { return w.KernelH * w.KernelW * w.Channels }

// MaxPiece bounds a piece, so that one is a fair task for a block of a GPU's threads.
const MaxPiece = 1 << 14

// Piece is a run of a flat buffer's elements that belong to one tensor.
type Piece struct {
	Start  int64
	Count  int32 // 1 to MaxPiece
	Tensor int32
	Decays int64 // 1 or 0
}

// Pieces is a table of pieces in a device's memory, by which one kernel treats
// many tensors. They don't overlap, those of one tensor are adjacent in the
// table, and what they don't cover is padding.
type Pieces struct {
	Table   Buffer
	End     int // no piece reaches past this element
	Tensors int // no piece's tensor is this or above
}

// Count is the number of pieces.
func (p Pieces) Count() int { return p.Table.size / int(unsafe.Sizeof(Piece{})) }

// OnHost reads a table that is in the host's memory.
func (p Pieces) OnHost() []Piece { return unsafe.Slice((*Piece)(p.Table.host), p.Count()) }

// AppendPieces cuts the count elements of a tensor, from start on, into pieces.
func AppendPieces(pieces []Piece, tensor, start, count int, decays bool) []Piece {
	for at := 0; at < count; at += MaxPiece {
		p := Piece{Start: int64(start + at), Count: int32(min(count-at, MaxPiece)), Tensor: int32(tensor)}
		if decays {
			p.Decays = 1
		}
		pieces = append(pieces, p)
	}
	return pieces
}

// UploadPieces puts a table into a device's memory.
func UploadPieces(memory Memory, pieces []Piece) (table Pieces, err error) {
	bytes := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(pieces))), len(pieces)*int(unsafe.Sizeof(Piece{})))
	table.Table, err = memory.Alloc(len(bytes))
	if err != nil {
		return table, err
	}
	memory.Upload(table.Table, bytes)
	for _, p := range pieces {
		table.End = max(table.End, int(p.Start)+int(p.Count))
		table.Tensors = max(table.Tensors, int(p.Tensor)+1)
	}
	return table, nil
}

// Shard is the flat buffers that an optimizer works on, all with one layout.
type Shard struct {
	Params, M, V Buffer // float32
	Grads        Tensor // of any type
	// Working is optional, and 16-bit. It is set wherever Params is.
	Working Tensor
	Pieces  Pieces
}

// Step holds the constants of one update.
type Step struct {
	GradScale    float32 // undoes loss scaling, and clips
	LR, Decay    float32
	Momentum     float32
	Rate1, Rate2 float32 // 1-β1 and 1-β2, which float32 holds better than it does the betas
	Unbias1      float32 // 1 / (1-β1^t)
	Unbias2      float32 // 1 / √(1-β2^t)
	Eps          float32
	Decoupled    bool
}
