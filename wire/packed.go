package wire

import (
	"fmt"

	"github.com/fxamacker/cbor/v2"
	"github.com/klauspost/compress/zstd"
)

// MaxUnpackedBytes bounds what [Unpack] decompresses.
const MaxUnpackedBytes = 64 << 20

// These fail only for options that are not valid.
var (
	compressor, _   = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<20))
	decompressor, _ = zstd.NewReader(nil, zstd.WithDecoderMaxMemory(MaxUnpackedBytes))
	// Names of series come from users' output, which may not be UTF-8.
	decoder, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid, MaxArrayElements: MaxUnpackedBytes}.DecMode()
)

// Pack encodes a value as CBOR and compresses it with zstd. Batches travel, and segments are stored, in this form.
func Pack(value any) ([]byte, error) {
	encoded, err := cbor.Marshal(value)
	if err != nil {
		return nil, err
	}
	return compressor.EncodeAll(encoded, make([]byte, 0, len(encoded)/4)), nil
}

// Unpack undoes [Pack].
func Unpack(packed []byte, into any) error {
	encoded, err := decompressor.DecodeAll(packed, nil)
	if err != nil {
		return fmt.Errorf("decompress: %w", err)
	}
	return decoder.Unmarshal(encoded, into)
}
