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

const (
	byteOrderMark = "\uFEFF"
	sniffBytes    = 512
)

// Decode reads UTF-8 or UTF-16, with or without a byte order mark, as UTF-8.
// Bytes of any other encoding pass through.
func Decode(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	head, err := buffered.Peek(sniffBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if bytes.HasPrefix(head, []byte("\x1f\x8b\x08")) {
		return nil, &Problem{Message: "the file is compressed; unpack it with gunzip first"}
	}
	return transform.NewReader(buffered, unicode.BOMOverride(unmarked(head).NewDecoder())), nil
}

// unmarked is the encoding of text that has no byte order mark. UTF-16 shows in the zero half of ASCII characters.
func unmarked(head []byte) encoding.Encoding {
	var zeros [2]int
	for i, c := range head {
		if c == 0 {
			zeros[i%2]++
		}
	}
	switch most, few := len(head)/4, len(head)/16; {
	case zeros[1] > most && zeros[0] <= few:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case zeros[0] > most && zeros[1] <= few:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return encoding.Nop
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
