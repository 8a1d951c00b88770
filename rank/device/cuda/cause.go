//go:build cuda

package cuda

// #include <cuda.h>
import "C"

import (
	"errors"
	"fmt"

	"gorgonia.org/cu"

	"ringside/spec"
	"ringside/verdict"
)

// explain describes a failed driver call, as a cause if the error has a known one. It returns nil for nil.
func explain(what string, err error) error {
	if err == nil {
		return nil
	}
	name := errorName(cu.Success, err)
	return causeOf(name, fmt.Sprintf("CUDA could not %s: %s", what, name))
}

// causeOf looks up a library's name for an error.
func causeOf(name, evidence string) error {
	code, advice, found := verdict.ExplainBuiltIn(name)
	if found < 0 {
		return errors.New(evidence)
	}
	return &spec.Cause{Code: code, Evidence: evidence, Advice: advice}
}

// errorName returns the driver's name for an error, such as CUDA_ERROR_OUT_OF_MEMORY. The first
// argument only supplies gorgonia.org/cu's error type, which is not exported.
func errorName[Result interface {
	~int
	error
}](_ Result, err error) string {
	var name *C.char
	result, fromDriver := errors.AsType[Result](err)
	if !fromDriver || C.cuGetErrorName(C.CUresult(result), &name) != C.CUDA_SUCCESS {
		return err.Error()
	}
	return C.GoString(name)
}
