package trainlog

import "bytes"

// OpensBlock reports whether a line is OLMo's heading of a block. Its lines have no label, so they share no rank that the heading names.
func OpensBlock(text []byte) bool {
	return bytes.HasSuffix(text, []byte("]")) && bytes.Contains(text, []byte("[step="))
}

// joinBlock gives a line the step that heads it, and reports whether it is one of a block's indented values.
func (r *Reader) joinBlock(line *report, text []byte) bool {
	if len(line.values) == 0 && line.stepConfidence == 0 && !line.hasEpoch && (line.namesTraining || line.heading != "") {
		return false // a title within the block
	}
	block := r.Block
	r.Block = 0
	if len(line.values) == 0 && line.stepConfidence > 0 && line.heading == "" && line.traits == 0 {
		isNamed := line.stepConfidence >= namedStep || line.hasLooseStep()
		if isNamed && (line.boxed || line.strays == 0) {
			r.Block = line.step + 1
			return false
		}
	}
	indented := isIndented(text)
	if block == 0 || line.traits != 0 || !indented && (line.stepConfidence > 0 || line.hasEpoch || len(line.values) == 0) {
		return false
	}
	if indented || !line.hasLoss() {
		r.Block = block
	}
	line.step = block - 1
	line.total = 0
	line.stepConfidence = namedStep
	line.stepLeads = true
	line.headingLeads = false
	return indented && line.strays <= 1
}

// isIndented allows for the one space that follows a launcher's label.
func isIndented(text []byte) bool {
	return bytes.HasPrefix(text, []byte("  ")) || bytes.HasPrefix(bytes.TrimLeft(text, " "), []byte("\t"))
}
