package device

// DType is the type of a buffer's elements.
type DType uint8

// The element types, in the order and with the values of NCCL's ncclDataType_t.
const (
	Int8 DType = iota
	Uint8
	Int32
	Uint32
	Int64
	Uint64
	Float16
	Float32
	Float64
	BFloat16
)

var dtypes = [...]struct {
	name string
	size int
}{
	Int8: {"int8", 1}, Uint8: {"uint8", 1}, Int32: {"int32", 4}, Uint32: {"uint32", 4},
	Int64: {"int64", 8}, Uint64: {"uint64", 8},
	Float16: {"half", 2}, Float32: {"float", 4}, Float64: {"double", 8}, BFloat16: {"bfloat16", 2},
}

// DTypes lists every element type.
func DTypes() []DType {
	all := make([]DType, len(dtypes))
	for i := range all {
		all[i] = DType(i)
	}
	return all
}

// Size is the bytes in one element.
func (t DType) Size() int { return dtypes[t].size }

// String is the type's name in nccl-tests.
func (t DType) String() string { return dtypes[t].name }
