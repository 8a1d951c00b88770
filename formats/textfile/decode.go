// Package textfile turns text as people and launchers save it into plain lines:
// any common encoding and line end, without colours, in bounded memory.
package textfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"ringside/spec"
)

const byteOrderMark = "\uFEFF"

// Decode reads UTF-8, or UTF-16 that has its byte order mark, as UTF-8. Bytes of any other encoding pass through.
func Decode(r io.Reader) (io.Reader, error) {
	const gzipStart = "\x1f\x8b\x08"
	buffered := bufio.NewReader(r)
	head, err := buffered.Peek(len(gzipStart))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if string(head) == gzipStart {
		return nil, &Problem{Message: "the file is compressed; unpack it with gunzip first"}
	}
	return transform.NewReader(buffered, unicode.BOMOverride(encoding.Nop.NewDecoder())), nil
}

// ReadAll reads a small file as UTF-8 with LF line ends and ordinary spaces. It
// refuses one of more than limit bytes.
func ReadAll(r io.Reader, limit spec.Size) ([]byte, error) {
	decoded, err := Decode(r)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(decoded, int64(limit)+1))
	if err != nil {
		return nil, err
	}
	if len(data) > int(limit) {
		return nil, &Problem{Message: fmt.Sprintf("the file is larger than %s, the limit for its kind", limit)}
	}
	for _, swap := range [][2]string{{"\r\n", "\n"}, {"\r", "\n"}, {"\u00a0", " "}, {"\u200b", ""}, {byteOrderMark, ""}} {
		data = bytes.ReplaceAll(data, []byte(swap[0]), []byte(swap[1]))
	}
	return bytes.TrimSuffix(data, []byte("\x1a")), nil // DOS's end of file
}
