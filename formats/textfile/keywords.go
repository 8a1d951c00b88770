package textfile

import "math"

// Keywords tells in one pass whether a line has any of some words, in either
// case. It keeps slower matching away from the lines that have nothing.
type Keywords struct {
	// A word is filed under the hash of its last three bytes.
	bucketOf [1 << hashBits]uint8
	buckets  [][]string // the first is empty
}

const (
	hashBits = 13
	caseBit  = 0x20 // setting it also folds some punctuation together, which costs only a false alarm
)

func hashTail(window uint32) uint32 { return (window << 8) * 0x9E3779B1 >> (32 - hashBits) }

// NewKeywords takes words of three bytes or more.
func NewKeywords(words ...string) *Keywords {
	k := &Keywords{buckets: make([][]string, 1)}
	for _, word := range words {
		if len(word) < 3 {
			panic("textfile: too short a keyword: " + word)
		}
		var window uint32
		for _, c := range []byte(word) {
			window = window<<8 | uint32(c|caseBit)
		}
		bucket := &k.bucketOf[hashTail(window)]
		switch {
		case *bucket != 0:
		case len(k.buckets) > math.MaxUint8: // From here on, hashes share buckets.
			*bucket = uint8(1 + hashTail(window)%math.MaxUint8)
		default:
			*bucket = uint8(len(k.buckets))
			k.buckets = append(k.buckets, nil)
		}
		k.buckets[*bucket] = append(k.buckets[*bucket], word)
	}
	return k
}

// In reports whether text has one of the words.
func (k *Keywords) In(text []byte) bool {
	var window uint32
	for i, c := range text {
		window = window<<8 | uint32(c|caseBit)
		if bucket := k.bucketOf[hashTail(window)]; bucket != 0 && endsWithAny(text[:i+1], k.buckets[bucket]) {
			return true
		}
	}
	return false
}

func endsWithAny(text []byte, words []string) bool {
	for _, word := range words {
		i := len(text) - 1
		j := len(word) - 1
		for i >= 0 && j >= 0 && text[i]|caseBit == word[j]|caseBit {
			i--
			j--
		}
		if j < 0 {
			return true
		}
	}
	return false
}
