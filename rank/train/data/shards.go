package data

import (
	"slices"

	"ringside/rank/train/tensorfile"
)

// tensorShard is a safetensors file with a tensor for each column.
type tensorShard struct {
	input   *tensorfile.Input
	columns []Column
	tensors []*tensorfile.Tensor
}

func openTensors(in *tensorfile.Input, columns []Column) (_ shard, resolved []Column, rows int, err error) {
	f, err := tensorfile.Parse(in)
	if err != nil {
		return nil, nil, 0, err
	}
	s := &tensorShard{input: in, columns: columns}
	for i := range columns {
		c := s.columns[i]
		want := append([]int{openRows}, c.Shape...)
		t, err := f.Tensor(c.Name, want, c.Limit != 0)
		if err != nil {
			return nil, nil, 0, err
		}
		if slices.Contains(t.Shape[1:], 0) {
			return nil, nil, 0, f.Bad("Write the file again.", "has tensor %q with shape %s, so its rows are empty", c.Name, tensorfile.FormatShape(t.Shape))
		}
		if i > 0 && t.Shape[0] != rows {
			return nil, nil, 0, f.Bad("Give every tensor the same number of rows.",
				"has %d rows of %q and %d of %q", rows, columns[0].Name, t.Shape[0], c.Name)
		}
		sizes := map[int]int{}
		for j, size := range want {
			if size < 0 {
				sizes[size] = t.Shape[j]
			}
		}
		s.tensors = append(s.tensors, t)
		s.columns = Resolve(s.columns, sizes)
		rows = t.Shape[0]
	}
	return s, s.columns, rows, nil
}

func (s *tensorShard) read(dst Row, index int, room *scratch) error {
	for i := range s.columns {
		if dst[i] == nil {
			continue
		}
		if err := s.readColumn(dst, i, index, room); err != nil {
			return err
		}
	}
	return nil
}

func (s *tensorShard) readColumn(dst Row, column, index int, room *scratch) error {
	c := s.columns[column]
	width := c.Width()
	if c.Limit == 0 {
		return s.tensors[column].Floats(dst.Floats(column), index*width, &room.raw)
	}
	room.ints = slices.Grow(room.ints[:0], width)[:width]
	if err := s.tensors[column].Ints(room.ints, index*width, &room.raw); err != nil {
		return err
	}
	return c.store(dst.Ints(column), room.ints, s.input, index)
}

// A record of CIFAR-10's binary files is a label, and then an image's red, green and blue planes.
const (
	cifarClasses, cifarSize = 10, 32
	cifarPlane              = cifarSize * cifarSize
	cifarRecord             = 1 + 3*cifarPlane
)

// Each channel is normalised by the training set's mean and standard deviation.
var (
	cifarMean      = [3]float32{0.4914, 0.4822, 0.4465}
	cifarDeviation = [3]float32{0.2470, 0.2435, 0.2616}
)

// cifarShard is one of CIFAR-10's binary files. Its columns are the images, and then the labels.
type cifarShard struct {
	input  *tensorfile.Input
	labels Column
}

// isCIFAR goes by content, since an upload has no name. A safetensors file starts
// with a length far below 2^32 and then a brace; a record starts with a small label.
func isCIFAR(in *tensorfile.Input, columns []Column) bool {
	var start [9]byte
	if len(columns[0].Shape) != 3 || in.Size < cifarRecord || in.ReadAt(start[:], 0) != nil {
		return false
	}
	return start[0] < cifarClasses && string(start[4:]) != "\x00\x00\x00\x00{"
}

func openCIFAR(in *tensorfile.Input, columns []Column) (_ shard, resolved []Column, rows int, err error) {
	if in.Size%cifarRecord != 0 {
		return nil, nil, 0, in.Bad("Copy the file again.",
			"is truncated, or is neither safetensors nor CIFAR-10: its %d bytes are not a whole number of %d-byte records", in.Size, cifarRecord)
	}
	resolved = Resolve(columns, map[int]int{OpenHeight: cifarSize, OpenWidth: cifarSize})
	if shape := resolved[0].Shape; shape[1] != cifarSize || shape[2] != cifarSize {
		return nil, nil, 0, in.Bad("Use images of one size.", "has CIFAR-10's 32×32 images, and the run's others are %d×%d", shape[1], shape[2])
	}
	return &cifarShard{input: in, labels: resolved[1]}, resolved, int(in.Size / cifarRecord), nil
}

func (s *cifarShard) read(dst Row, index int, room *scratch) error {
	record := room.raw.Bytes(1 + len(dst.Floats(0)))
	if err := s.input.ReadAt(record, int64(index)*cifarRecord); err != nil {
		return err
	}
	for i, level := range record[1:] {
		dst.Floats(0)[i] = (float32(level)/255 - cifarMean[i/cifarPlane]) / cifarDeviation[i/cifarPlane]
	}
	if dst[1] == nil {
		return nil
	}
	room.ints = append(room.ints[:0], int64(record[0]))
	return s.labels.store(dst.Ints(1), room.ints, s.input, index)
}
