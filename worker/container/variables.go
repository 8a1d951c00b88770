package container

import (
	"bytes"
	"encoding/base64"
	"encoding/gob"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Variables is a command's environment, as layers around the image's own.
type Variables struct {
	// Beneath yields to the image's ENV, and Above overrides it.
	Beneath, Above map[string]string
	// First has entries to put at the start of lists such as PATH, whichever layer those come from.
	First map[string]string
}

const (
	// partPrefix and a number name each part of the encoded variables.
	partPrefix = "RINGSIDE_VARIABLES_"
	// partBytes is below the kernel's limit on one variable.
	partBytes = 96 << 10
	// driverLibraries is where Apptainer puts the node's GPU libraries.
	driverLibraries = "/.singularity.d/libs"
)

// encode gives variables in which no shell finds anything to change.
func (v Variables) encode() map[string]string {
	var packed bytes.Buffer
	_ = gob.NewEncoder(&packed).Encode(v) // it holds only strings
	parts := map[string]string{}
	for part := range slices.Chunk(base64.StdEncoding.AppendEncode(nil, packed.Bytes()), partBytes) {
		parts[partPrefix+strconv.Itoa(len(parts))] = string(part)
	}
	return parts
}

// takeVariables removes the encoded variables from env, and decodes them.
func takeVariables(env map[string]string) (v Variables, err error) {
	var encoded strings.Builder
	for i := 0; env[partPrefix+strconv.Itoa(i)] != ""; i++ {
		name := partPrefix + strconv.Itoa(i)
		encoded.WriteString(env[name])
		delete(env, name)
	}
	err = gob.NewDecoder(base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded.String()))).Decode(&v)
	return v, err
}

// around lays the variables around those of the image.
func (v Variables) around(image map[string]string) map[string]string {
	env := map[string]string{}
	for _, layer := range []map[string]string{v.Beneath, image, v.Above} {
		maps.Copy(env, layer)
	}
	for name, entries := range v.First {
		env[name] = joinLists(entries, env[name])
	}
	if !slices.Contains(strings.Split(env["LD_LIBRARY_PATH"], ":"), driverLibraries) {
		env["LD_LIBRARY_PATH"] = joinLists(env["LD_LIBRARY_PATH"], driverLibraries)
	}
	return env
}

// joinLists adds no empty entry, which would stand for the current folder.
func joinLists(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + ":" + second
}
