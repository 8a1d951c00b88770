package data

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ringside/rank/train/tensorfile"
)

// Source is a file or a folder that a spec names.
type Source struct {
	Path, Label string
	// Eval picks the test batch from CIFAR-10's folder, not the training batches.
	Eval bool
}

// shard is one file's rows.
type shard interface {
	read(dst Row, index int, s *scratch) error
}

type scratch struct {
	raw  tensorfile.Scratch
	ints []int64
}

// files is the rows of its shards, one after another. It holds none in memory.
type files struct {
	columns []Column
	inputs  []*tensorfile.Input
	shards  []shard
	ends    []int // the rows in each shard and those before it
	scratch scratch
}

// checkedAtOnce is how many integers [Open] checks. The rest are checked as they
// are read, since every rank would otherwise read all of a large set before its first step.
const checkedAtOnce = 1 << 20

// Open finds the columns in a source. The first file decides their open sizes.
func Open(source Source, columns []Column) (Set, error) {
	shards, err := source.list()
	if err != nil {
		return nil, err
	}
	s := &files{columns: columns}
	for _, shard := range shards {
		if err := s.add(shard); err != nil {
			s.Close()
			return nil, err
		}
	}
	if err := s.checkStart(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// list gives the source itself, or else its folder's shards in the order of their names.
func (s Source) list() ([]Source, error) {
	if info, err := os.Stat(s.Path); err != nil || !info.IsDir() {
		return []Source{s}, nil //nolint:nilerr // opening it says what is wrong
	}
	entries, err := os.ReadDir(s.Path)
	if err != nil {
		return nil, tensorfile.Bad(s.Label, "Let the worker's user read it.", "cannot be listed: %v", errors.Unwrap(err))
	}
	cifar := "data_batch_*.bin"
	if s.Eval {
		cifar = "test_batch.bin"
	}
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return strings.HasPrefix(e.Name(), ".") })
	for _, pattern := range []string{"*.safetensors", cifar} {
		var shards []Source
		for _, e := range entries {
			if matches, _ := filepath.Match(pattern, strings.ToLower(e.Name())); matches {
				shards = append(shards, Source{Path: filepath.Join(s.Path, e.Name()), Label: fmt.Sprintf("%s in %s", e.Name(), s.Label)})
			}
		}
		if shards != nil {
			return shards, nil
		}
	}
	held := "nothing"
	if len(entries) > 0 {
		held = entries[0].Name()
	}
	if len(entries) > 1 {
		held += fmt.Sprintf(" and %d more", len(entries)-1)
	}
	return nil, tensorfile.Bad(s.Label,
		"Name the folder that the shards are in. Convert HDF5 shards with examples/convert_mlperf_hdf5.py; of CIFAR-10, use the binary version.",
		"is a folder with no *.safetensors and no %s; it holds %s", cifar, held)
}

func (s *files) add(source Source) error {
	in, err := tensorfile.OpenInput(source.Path, source.Label)
	if err != nil {
		return err
	}
	s.inputs = append(s.inputs, in)
	open := openTensors
	if isCIFAR(in, s.columns) {
		open = openCIFAR
	}
	shard, columns, rows, err := open(in, s.columns)
	if err != nil {
		return err
	}
	s.ends = append(s.ends, s.Rows()+rows)
	s.shards = append(s.shards, shard)
	s.columns = columns
	return nil
}

func (s *files) checkStart() error {
	row, integers := make(Row, len(s.columns)), 0
	for i, c := range s.columns {
		if c.Limit > 0 && s.Rows() > 0 {
			row[i] = NewRow(s.columns[i : i+1])[0]
			integers += c.Width()
		}
	}
	const minCost = 64 // reading one label takes as long as reading this many tokens
	for i := range min(s.Rows(), checkedAtOnce/max(integers, minCost)) {
		if err := s.Read(row, i); err != nil {
			return err
		}
	}
	return nil
}

func (s *files) Columns() []Column { return s.columns }

func (s *files) Rows() int {
	if len(s.ends) == 0 {
		return 0
	}
	return s.ends[len(s.ends)-1]
}

func (s *files) Read(dst Row, index int) error {
	i, _ := slices.BinarySearch(s.ends, index+1)
	if i > 0 {
		index -= s.ends[i-1]
	}
	return s.shards[i].read(dst, index, &s.scratch)
}

func (s *files) Close() {
	for _, in := range s.inputs {
		in.Close()
	}
}

// store checks a row's integers as it narrows them. Kernels use them as indexes.
func (c Column) store(dst []int32, values []int64, in *tensorfile.Input, row int) error {
	const advice = "Correct the data, or choose the model and config that it was made for."
	var all int64
	for i, v := range values {
		if v < 0 || v >= int64(c.Limit) {
			why := ""
			if c.LimitName != "" {
				why = fmt.Sprintf(" (the %s is %d)", c.LimitName, c.Limit)
			}
			return in.Bad(advice, "has %d in row %d of %q, and the model takes 0 to %d%s", v, row, c.Name, c.Limit-1, why)
		}
		dst[i] = int32(v)
		all |= v
	}
	if c.NotAllZero && all == 0 {
		return in.Bad("Remove the row.", "has only zeros in row %d of %q, which leaves nothing to attend to", row, c.Name)
	}
	return nil
}
