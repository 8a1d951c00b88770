package tfevents

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	tb "ringside/formats/tfevents/tfeventstest"
)

// describe reads on, and words each scalar as STEP:TAG=VALUE and each error as itself.
func describe(r *Reader, data []byte) (got []string) {
	for event, err := range r.Events(bytes.NewReader(data), int64(len(data))) {
		if err != nil {
			got = append(got, err.Error())
		}
		for _, scalar := range event.Scalars {
			got = append(got, fmt.Sprintf("%d:%s=%v", event.Step, scalar.Tag, scalar.Value))
		}
	}
	return got
}

func wantRead(t *testing.T, data []byte, want ...string) {
	t.Helper()
	if got := describe(&Reader{}, data); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func float32Bytes(values ...float32) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, values)
	return data
}

func tensorValue(plugin string, dataType uint64, fields ...[]byte) []byte {
	value := slices.Concat(tb.Bytes(1, []byte("x")), tb.Bytes(8, tb.Varint(1, dataType), slices.Concat(fields...)))
	if plugin != "" {
		value = append(value, tb.Bytes(9, tb.Bytes(1, tb.Bytes(1, []byte(plugin))), tb.Varint(4, 1))...)
	}
	return value
}

func shape(sizes ...uint64) []byte {
	var dimensions []byte
	for _, size := range sizes {
		dimensions = append(dimensions, tb.Bytes(2, tb.Varint(1, size))...)
	}
	return tb.Bytes(2, dimensions)
}

func TestScalarsAreReadAsEachWriterEncodesThem(t *testing.T) {
	double := binary.LittleEndian.AppendUint64(nil, math.Float64bits(1.0/3))
	unpacked := protowire.AppendFixed32(protowire.AppendTag(nil, 5, protowire.Fixed32Type), math.Float32bits(2.5))
	for name, c := range map[string]struct {
		value []byte
		want  string
	}{
		"simple_value":              {tb.Simple("x", 0.1), "0.1"},
		"zero":                      {tb.Simple("x", 0), "0"},
		"NaN":                       {tb.Simple("x", float32(math.NaN())), "NaN"},
		"infinity":                  {tb.Simple("x", float32(math.Inf(-1))), "-Inf"},
		"PyTorch's new_style":       {tensorValue("scalars", 1, tb.Bytes(5, float32Bytes(2.5))), "2.5"},
		"double_precision":          {tensorValue("scalars", 2, tb.Bytes(6, double)), "0.3333333333333333"},
		"TensorFlow 2":              {tensorValue("scalars", 1, shape(), tb.Bytes(4, float32Bytes(0.7))), "0.7"},
		"without its metadata":      {tensorValue("", 1, shape(), tb.Bytes(4, float32Bytes(0.7))), "0.7"},
		"a field that is unpacked":  {tensorValue("scalars", 1, unpacked), "2.5"},
		"a shape of ones":           {tensorValue("scalars", 1, shape(1, 1), tb.Bytes(5, float32Bytes(4))), "4"},
		"a negative int32":          {tensorValue("scalars", 3, tb.Bytes(7, protowire.AppendVarint(nil, math.MaxUint64-6))), "-7"},
		"int64 as content":          {tensorValue("scalars", 9, tb.Bytes(4, []byte{0, 0, 0, 0, 1, 0, 0, 0})), "4.294967296e+09"},
		"float16":                   {tensorValue("scalars", 19, tb.Bytes(13, protowire.AppendVarint(nil, 0x3e00))), "1.5"},
		"bfloat16":                  {tensorValue("scalars", 14, tb.Bytes(4, []byte{0xc0, 0x3f})), "1.5"},
		"a histogram":               {tensorValue("histograms", 2, shape(1, 3), tb.Bytes(4, double, double, double)), ""},
		"a vector":                  {tensorValue("", 1, shape(2), tb.Bytes(5, float32Bytes(1))), ""},
		"text":                      {tensorValue("text", 7, tb.Bytes(8, []byte("1.5"))), ""},
		"hyperparameters":           {tensorValue("hparams", 1, tb.Bytes(5, float32Bytes(0))), ""},
		"an unknown type":           {tensorValue("scalars", 900, tb.Bytes(4, float32Bytes(1))), ""},
		"Lightning's own hp_metric": {tb.Simple("hp_metric", -1), ""},
	} {
		t.Run(name, func(t *testing.T) {
			var want []string
			if c.want != "" {
				want = []string{"3:x=" + c.want}
			}
			wantRead(t, slices.Concat(tb.Header(time.Now()), tb.Summary(3, c.value)), want...)
		})
	}
}

func image(size int) []byte {
	return slices.Concat(tb.Bytes(1, []byte("sample")), tb.Bytes(4, tb.Bytes(4, make([]byte, size))))
}

func TestAFileThatGrowsInAnyPiecesGivesEachValueOnce(t *testing.T) {
	file := slices.Concat(tb.Header(time.Now()), tb.AddScalar("a", 0, 1), tb.Summary(1, image(70_000), tb.Simple("b", 2)), tb.Summary(2, image(70_000)), tb.AddScalar("a", 3, 3))
	random := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		var reader Reader
		var got []string
		for size := 0; size < len(file); {
			size = min(size+1+random.IntN(1<<random.IntN(17)), len(file))
			got = append(got, describe(&reader, file[:size])...)
		}
		if want := []string{"0:a=1", "1:b=2", "3:a=3"}; !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
}

func TestATornLastRecordWaitsForItsRest(t *testing.T) {
	first, last := tb.AddScalar("a", 1, 1), tb.AddScalar("a", 2, 2)
	for size := range len(last) {
		var reader Reader
		if got := describe(&reader, slices.Concat(first, last[:size])); !slices.Equal(got, []string{"1:a=1"}) {
			t.Fatalf("with %d bytes of the last record, got %q", size, got)
		}
		if got := describe(&reader, slices.Concat(first, last)); !slices.Equal(got, []string{"2:a=2"}) {
			t.Fatalf("after %d bytes and then the rest, got %q", size, got)
		}
	}
}

func TestAFlippedBitCostsOneRecordAndIsReported(t *testing.T) {
	first, middle, last := tb.AddScalar("a", 1, 1), tb.AddScalar("a", 2, 2), tb.AddScalar("a", 3, 3)
	for bit := range 8 * len(middle) {
		file := slices.Concat(first, middle, last)
		file[len(first)+bit/8] ^= 1 << (bit % 8)
		got := describe(&Reader{}, file)
		if len(got) != 3 || got[0] != "1:a=1" || !strings.HasPrefix(got[1], fmt.Sprintf("the record at byte %d ", len(first))) || got[2] != "3:a=3" {
			t.Fatalf("with bit %d flipped, got %q", bit, got)
		}
	}
}

func TestReadingGoesOnAfterZerosAndBadRecords(t *testing.T) {
	wantRead(t, slices.Concat(make([]byte, 100_000), tb.AddScalar("a", 1, 1)), "the record at byte 0 has a damaged length", "1:a=1")
	wantRead(t, slices.Concat(tb.Record([]byte{0x2a, 0x7f}), tb.AddScalar("a", 1, 1)), "the record at byte 0 is not a TensorBoard event", "1:a=1")
	wantRead(t, tb.AddScalar("a", -1, 1), "the record at byte 0 has the step -1, which is not from 0 to 4503599627370495")

	large := tb.Summary(1, tb.Simple("a", 1), image(200_000))
	large[150_000] = 1
	wantRead(t, large, "the record at byte 0 does not match its checksum")
}

// meteredFile counts what is read, and fails from an offset on.
type meteredFile struct {
	io.ReaderAt
	bytes    int
	failFrom int64
}

var errDisk = errors.New("the disk failed")

func (f *meteredFile) ReadAt(p []byte, offset int64) (int, error) {
	if f.failFrom > 0 && offset >= f.failFrom {
		return 0, errDisk
	}
	f.bytes += len(p)
	return f.ReaderAt.ReadAt(p, offset)
}

func TestALargeImageIsNotRead(t *testing.T) {
	data := slices.Concat(tb.Summary(1, image(8<<20)), tb.AddScalar("a", 2, 2))
	file := &meteredFile{ReaderAt: bytes.NewReader(data)}
	scalars := 0
	for event, err := range new(Reader).Events(file, int64(len(data))) {
		if err != nil {
			t.Fatal(err)
		}
		scalars += len(event.Scalars)
	}
	if scalars != 1 || file.bytes > 2*windowBytes {
		t.Errorf("got %d scalars from %d bytes read, want 1 from at most %d", scalars, file.bytes, 2*windowBytes)
	}
}

func TestARecordIsReadAgainAfterAFailureToRead(t *testing.T) {
	data := tb.Summary(1, image(100_000), tb.Simple("a", 1))
	var reader Reader
	var errs []error
	for _, err := range reader.Events(&meteredFile{ReaderAt: bytes.NewReader(data), failFrom: 1}, int64(len(data))) {
		errs = append(errs, err)
	}
	if len(errs) != 1 || !errors.Is(errs[0], errDisk) {
		t.Fatalf("got the errors %v, want only %v", errs, errDisk)
	}
	if got := describe(&reader, data); !slices.Equal(got, []string{"1:a=1"}) {
		t.Errorf("the next read gave %q", got)
	}
}

// FuzzReader takes its input both as a file and as one message, since few random files have valid checksums.
func FuzzReader(f *testing.F) {
	for _, record := range [][]byte{
		tb.Header(time.Unix(1, 0)),
		tb.AddScalar("loss", 1, 0.5),
		tb.Summary(2, image(10), tensorValue("scalars", 1, shape(1), tb.Bytes(5, float32Bytes(1))), tensorValue("", 9, tb.Bytes(4, make([]byte, 8)))),
	} {
		f.Add(record, uint16(20))
		f.Add(record[headerBytes:len(record)-crcBytes], uint16(3))
	}
	f.Fuzz(func(t *testing.T, data []byte, cut uint16) {
		for _, file := range [][]byte{data, tb.Record(data)} {
			whole := describe(&Reader{}, file)
			var reader Reader
			inPieces := describe(&reader, file[:min(int(cut), len(file))])
			inPieces = append(inPieces, describe(&reader, file)...)
			if !slices.Equal(inPieces, whole) {
				t.Fatalf("cut at %d it gave %q, and whole %q", cut, inPieces, whole)
			}
		}
		got := describe(&Reader{}, slices.Concat(tb.Record(data), tb.AddScalar("next", 1, 1)))
		if len(got) == 0 || got[len(got)-1] != "1:next=1" {
			t.Fatalf("the record after it was lost: %q", got)
		}
		if files, err := Open(io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))); err == nil {
			_, _, _ = ReadSaved(files, ignore)
		}
	})
}
