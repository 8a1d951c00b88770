//go:build !linux

package interactive

import "os"

func eraseWholeCharacters(*os.File) {}
