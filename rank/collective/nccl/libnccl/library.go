//go:build linux && cgo

package libnccl

// #include "api.h"
import "C"

import (
	"fmt"
	"io"
	"unsafe"

	"ringside/rank/device/nvlib"
)

// variable may name NCCL's file, or its folder, in place of the search.
const variable = "RINGSIDE_NCCL_LIBRARY"

// oldest is NCCL's version code for the first release whose finalize and abort are reliable.
const oldest = 21800

// The values of ncclResult_t that need special handling.
const (
	success     = 0
	remoteError = 6
	inProgress  = 7
)

// Library is NCCL, loaded. NCCL reads its settings once, so a process loads it once.
type Library struct {
	Path    string
	Version string // as in 2.27.3
	Log     *Log

	getErrorString, getLastError, getUniqueID, groupStart, groupEnd       unsafe.Pointer
	commInitRank, commGetAsyncError, commFinalize, commDestroy, commAbort unsafe.Pointer
	allReduce, reduce, broadcast, allGather, reduceScatter, send, recv    unsafe.Pointer
}

// Load finds and loads NCCL. What the user asked NCCL to print goes to out.
func Load(out io.Writer) (*Library, error) {
	log, err := captureLog(out)
	if err != nil {
		return nil, fmt.Errorf("capture NCCL's log: %w", err)
	}
	shared, err := nvlib.Open(nvlib.Want{File: "libnccl.so.2", Variable: variable, Install: "Install NCCL 2.18 or later on the node"})
	if err != nil {
		return nil, err
	}
	getVersion, err := shared.Symbol("ncclGetVersion")
	if err != nil {
		return nil, err
	}
	var code C.int
	C.call_pointer(getVersion, unsafe.Pointer(&code))
	l := &Library{Path: shared.Path, Version: formatVersion(int(code)), Log: log}
	if code < oldest {
		return nil, shared.Unfit("is NCCL " + l.Version + ", which is too old")
	}
	for name, function := range map[string]*unsafe.Pointer{
		"ncclGetErrorString": &l.getErrorString, "ncclGetLastError": &l.getLastError, "ncclGetUniqueId": &l.getUniqueID,
		"ncclGroupStart": &l.groupStart, "ncclGroupEnd": &l.groupEnd,
		"ncclCommInitRank": &l.commInitRank, "ncclCommGetAsyncError": &l.commGetAsyncError,
		"ncclCommFinalize": &l.commFinalize, "ncclCommDestroy": &l.commDestroy, "ncclCommAbort": &l.commAbort,
		"ncclAllReduce": &l.allReduce, "ncclReduce": &l.reduce, "ncclBroadcast": &l.broadcast,
		"ncclAllGather": &l.allGather, "ncclReduceScatter": &l.reduceScatter, "ncclSend": &l.send, "ncclRecv": &l.recv,
	} {
		*function, err = shared.Symbol(name)
		if err != nil {
			return nil, err
		}
	}
	return l, nil
}

func formatVersion(code int) string {
	major := 10000
	if code < major { // up to 2.8, the minor version had one digit
		major = 1000
	}
	return fmt.Sprintf("%d.%d.%d", code/major, code%major/100, code%100)
}

// UniqueID makes the id with which one group's members call [Comm.Init]. The id holds
// the address of a listener in this process, so a member of the group must make it.
func (l *Library) UniqueID() ([]byte, error) {
	id := make([]byte, C.sizeof_unique_id)
	return id, l.check("make an id", C.call_pointer(l.getUniqueID, unsafe.Pointer(&id[0])))
}

// check turns a result into an error. A call that is still in progress has not failed.
func (l *Library) check(what string, result C.int) error {
	if result == success || result == inProgress {
		return nil
	}
	warnings := append(l.Log.failed(), C.GoString(C.last_error(l.getLastError)))
	return explain(fmt.Sprintf("NCCL %s could not %s", l.Version, what), int(result), C.GoString(C.error_string(l.getErrorString, result)), warnings)
}
